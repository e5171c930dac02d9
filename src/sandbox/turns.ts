export { Turns } from '../base/turns.js';

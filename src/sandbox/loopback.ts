export { freePort, listenOnLoopback, OpenSockets } from '../base/loopback.js';

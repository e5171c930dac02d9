export type { ProjectSettings } from './settings-file.js';

import { KdevproxyError } from '../errors.js';

export default function run(): Promise<number> {
  throw new KdevproxyError('INVALID_OPTION', '`run` is not available yet', { hint: 'Use `serve`.' });
}

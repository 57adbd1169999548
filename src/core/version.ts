import { createRequire } from 'node:module';

/** advisor's own version, from its package.json. */
export const VERSION = (createRequire(import.meta.url)('../../package.json') as { version: string }).version;

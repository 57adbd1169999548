import { z } from 'zod';
import { BACKSLASH_HELP } from './read-yaml.js';

/** A path in the config. One that was written on Windows means the same file everywhere. */
export const configPath = z
  .string()
  .min(1)
  .refine((path) => !/\p{Cc}/u.test(path), `expected no control character: ${BACKSLASH_HELP}`)
  .overwrite((path) => path.replaceAll('\\', '/'));

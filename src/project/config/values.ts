// The kinds of value that several parts of the config's zod schema share.
import { z } from 'zod';
import { BACKSLASH_HELP } from './yaml.js';

/** A path in the config. Backslashes become slashes, so that a path written on Windows works everywhere. */
export const configPath = z
  .string()
  .min(1)
  .refine((path) => !/\p{Cc}/u.test(path), `expected no control character: ${BACKSLASH_HELP}`)
  .overwrite((path) => path.replaceAll('\\', '/'));

export const urlEnv = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'expected the name of an environment variable, not its value')
  .describe('The environment variable that holds its URL.');

import type { ConfigError } from '../read-config.js';
import type { ReadInput } from '../read-statement.js';

/** What a corpus's entry is read with. */
export interface CorpusReadOptions {
  readonly root: string;
  /** Takes the SHA-256 of each file that is read. */
  readonly inputs: Record<string, string>;
  readonly read: ReadInput;
  readonly configError: ConfigError;
}

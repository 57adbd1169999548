// Reads a config that capture is about to extend. It may lack its schema and its queries, and may hold init's guesses.
import { isMap } from 'yaml';
import type { Source } from '../../sql/index.js';
import { configSchema, type Config } from './keys.js';
import { checkValues, isGuess, readValues, type ConfigError } from './read.js';

export interface UnfinishedConfig {
  /** If the config has no schema of its own, `schema` has only the scripts that are to run around one. */
  readonly config: Omit<Config, 'queries'> & Partial<Pick<Config, 'queries'>>;
  readonly hasSchema: boolean;
  /** The paths of the keys that init guessed. They count as absent. */
  readonly guesses: readonly (readonly string[])[];
  /** The queries as the user wrote them, with no default filled in. */
  readonly writtenQueries: Readonly<Record<string, unknown>>;
  readonly configError: ConfigError;
}

const SCHEMA_SOURCES = ['migrations', 'file', 'command', 'database'];
const unfinishedSchema = configSchema.partial({ queries: true });

export function readUnfinishedConfig(source: Source): UnfinishedConfig {
  const { document, values, configError } = readValues(source);
  if (document.contents !== null && !isMap(document.contents) && Object.keys(values as object).length > 0) {
    checkValues(configSchema, values, configError);
  }
  const paths = [['capture'], ...SCHEMA_SOURCES.map((key) => ['schema', key])];
  const guesses = paths.filter((path) => isGuess(document, path));
  const isGuessed = (key: string) => guesses.some((path) => path.at(-1) === key);

  const { schema = {}, capture, queries = {}, ...others } = values as Record<string, object | undefined>;
  const given = Object.entries(schema).filter(([key]) => !isGuessed(key));
  const hasSchema = typeof schema !== 'object' || given.some(([key]) => SCHEMA_SOURCES.includes(key));
  const scripts = Object.fromEntries(given.filter(([key]) => key === 'before' || key === 'after'));
  const whole = {
    ...others,
    schema: hasSchema ? schema : { ...scripts, file: '-' },
    capture: isGuessed('capture') ? undefined : capture,
    queries: Object.keys(queries).length > 0 ? queries : undefined,
  };
  const config = checkValues(unfinishedSchema, whole, configError);
  return {
    config: hasSchema ? config : { ...config, schema: { ...config.schema, file: undefined } },
    hasSchema,
    guesses,
    writtenQueries: queries as Record<string, unknown>,
    configError,
  };
}

import { at } from '../core/index.js';
import {
  errorAt,
  INLINED_VECTOR,
  parameterNumber,
  tokenize,
  unknownParameterHelp,
  type Placeholder,
  type Source,
  type StatementTemplate,
} from '../sql/index.js';
import type { QueryConfig } from './config.js';
import type { ConfigError } from './read-config.js';
import { numberQuery, numberRewrite } from './statement-limits.js';

export interface ProjectQuery extends Pick<
  QueryConfig,
  'role' | 'login' | 'bypassRls' | 'settings' | 'prepared'
> {
  readonly name: string;
  /** With its placeholders written as `$1`, `$2` and so on. */
  readonly source: Source;
  /** By the number in `source`. */
  readonly params: QueryConfig['params'];
  /** The first is `$1`. */
  readonly placeholders: readonly Placeholder[];
  readonly placeholder: (number: number) => Placeholder;
  readonly fallback?: 'exact' | Source;
  /** Whether its text came from running a module, which may have read any other file. */
  readonly isImported?: boolean;
  /** For a parameter that the config leaves out and nothing shows. Without it, that is an error. */
  readonly lastResort?: (number: number, type: string) => QueryConfig['params'][string];
}

export async function readQuery(
  name: string,
  { sql, fallback, params, ...rest }: QueryConfig,
  read: (reference: string) => Promise<StatementTemplate>,
  configError: ConfigError,
): Promise<ProjectQuery> {
  const first = await read(sql);
  const { source, placeholders } = numberQuery(first);
  // Or else the config would take the blame, for naming parameters.
  if (tokenize(source).tokens.length === 0) {
    throw errorAt(source, 0, 'there is no statement here', "give the application's one SELECT");
  }
  const second =
    fallback === undefined || fallback.toLowerCase() === 'exact' ? undefined : await read(fallback);
  return {
    ...rest,
    name,
    source,
    params: byNumber(params, placeholders, (key, ...text) =>
      configError(['queries', name, 'params', key], ...text),
    ),
    placeholders,
    placeholder: (number) => at(placeholders, number - 1),
    fallback: second
      ? numberRewrite(second, placeholders, name)
      : fallback === undefined
        ? undefined
        : 'exact',
    isImported: [first, second].some((each) => each?.source.generated),
  };
}

function byNumber(
  params: QueryConfig['params'],
  placeholders: readonly Placeholder[],
  refuse: (key: string, message: string, help: string) => Error,
): QueryConfig['params'] {
  const numbered: QueryConfig['params'] = {};
  for (const [key, given] of Object.entries(params)) {
    const number = parameterNumber(key, placeholders);
    if (number === undefined) {
      throw refuse(key, `the statement has no parameter ${key}`, unknownParameterHelp(key, placeholders));
    }
    if (number in numbered) {
      throw refuse(key, `${key} is given twice: by name, and as parameter ${number}`, 'keep one of the two');
    }
    numbered[number] = given;
  }
  const inlined = placeholders.findIndex(({ label }) => label === INLINED_VECTOR) + 1;
  return inlined > 0 ? { [inlined]: 'vector', ...numbered } : numbered;
}

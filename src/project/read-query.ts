import type { Source } from '../sql/source.js';
import type { QueryConfig } from './config.js';

/** How the application writes one parameter. */
export interface Placeholder {
  /** Its key under `params`: a name, or a position. */
  readonly key: string;
  /** As messages call it, such as `$2` or `:tenant`. */
  readonly label: string;
}

export interface ProjectQuery extends Pick<QueryConfig, 'role' | 'settings' | 'prepared'> {
  readonly name: string;
  /** With its placeholders written as `$1`, `$2` and so on. */
  readonly source: Source;
  /** By the number in `source`. */
  readonly params: QueryConfig['params'];
  readonly placeholder: (number: number) => Placeholder;
  readonly fallback?: 'exact' | Source;
}

export async function readQuery(
  name: string,
  { sql, fallback, ...rest }: QueryConfig,
  read: (name: string) => Promise<Source>,
): Promise<ProjectQuery> {
  const second = fallback?.toLowerCase() === 'exact' ? 'exact' : fallback ? await read(fallback) : undefined;
  const placeholder = (number: number) => ({ key: String(number), label: `$${number}` });
  return { ...rest, name, source: await read(sql), placeholder, fallback: second };
}

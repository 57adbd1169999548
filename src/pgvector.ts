// What pgvector itself fixes: its types, and the defaults and bounds of a scan's settings.

/** Its own types. It can also index Postgres's `bit`. */
export const VECTOR_TYPES: readonly string[] = ['vector', 'halfvec', 'sparsevec'];

export const DEFAULT_EF_SEARCH = 40;
export const MAX_EF_SEARCH = 1000;
export const DEFAULT_MAX_SCAN_TUPLES = 20_000;

/** Whether, under some settings, a scan of `hnsw` or `ivfflat` goes on past its first pass. */
export function scansIteratively(method: string, settings: ReadonlyMap<string, string> | undefined): boolean {
  return (settings?.get(`${method}.iterative_scan`) ?? 'off') !== 'off';
}

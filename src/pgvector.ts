// What is the same in every version of pgvector. The defaults of its settings are read from the server.

/** Its own types. It can also index Postgres's `bit`. */
export const VECTOR_TYPES: readonly string[] = ['vector', 'halfvec', 'sparsevec'];

export const MAX_EF_SEARCH = 1000;

/** Newest first. */
const FEATURES = [
  {
    pgvector: '0.8',
    pattern: /\b(hnsw|ivfflat)\.(iterative_scan|max_scan_tuples|scan_mem_multiplier|max_probes)\b/,
  },
  {
    pgvector: '0.7',
    pattern:
      /\b(halfvec|sparsevec|binary_quantize|subvector|l2_normalize|vector_l1_ops|bit_(hamming|jaccard)_ops)\b/,
  },
  { pgvector: '0.5', pattern: /\bhnsw\b/ },
];

/** The newest feature that some SQL names, and the version of pgvector that introduced it. */
export function newestFeatureIn(sql: string): { pgvector: string; feature: string } | undefined {
  return FEATURES.flatMap(({ pgvector, pattern }) => {
    const feature = pattern.exec(sql)?.[0];
    return feature ? { pgvector, feature } : [];
  })[0];
}

/** Whether the server has iterative scans for `hnsw` or `ivfflat`, given the settings that were read from it. */
export function canIterate(method: string, settings: ReadonlyMap<string, string>): boolean {
  return settings.has(`${method}.iterative_scan`);
}

/** Whether, under those settings, a scan goes on past its first pass. */
export function scansIteratively(method: string, settings: ReadonlyMap<string, string>): boolean {
  return canIterate(method, settings) && settings.get(`${method}.iterative_scan`) !== 'off';
}

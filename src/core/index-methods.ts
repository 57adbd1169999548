// Everything that differs between pgvector's index methods. Other code reads this table, and names no method.
// The defaults of the settings are not here, because they are read from the server.

export interface IndexMethod {
  /** The word after USING, which is also the prefix of its settings. */
  readonly name: string;
  /** The name to use in a sentence. */
  readonly label: string;
  /**
   * A graph takes rows one at a time, so it can be built on an empty table.
   * Lists are chosen from the rows that the table has when the index is built.
   */
  readonly structure: 'graph' | 'lists';
  /** The setting that limits one pass of a scan. For a graph it counts rows, and otherwise lists. */
  readonly width: {
    readonly setting: string;
    readonly max: number;
    /** Explains the setting in a candidate file. */
    readonly meaning: string;
    /** Stands for the setting in a candidate's name. */
    readonly shortName: string;
    /** Completes the sentence "The scan ends ...". */
    readonly scanEnds: string;
  };
  /** How a scan goes on after its first pass. */
  readonly iteration: {
    readonly setting: string;
    readonly hasStrictOrder: boolean;
    /** Each setting that stops an iterative scan, with a value that lifts the limit. */
    readonly limits: Readonly<Record<string, string>>;
    /** Which of those settings limit the rows that the scan visits and the memory that it takes. */
    readonly budget?: { readonly rows: string; readonly memory: string };
  };
  /** The options that CREATE INDEX takes after WITH. */
  readonly options: Readonly<Record<string, { readonly default: number; readonly max: number }>>;
  /** The most dimensions that it can index, for each type. */
  readonly maxDimensions: { readonly vector: number; readonly halfvec: number };
  /** What to try when a scan returns enough rows, but not the nearest. */
  readonly recallHelp: string;
  /** About how many distances a scan computes for each buffer that it reads. */
  distancesPerBuffer(dimensions: number): number;
}

export const PAGE_BYTES = 8192;
const MEMORY_UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];
/** An iterative scan of a graph keeps this much memory for each row that it has visited, whatever the vectors' width. */
const SCAN_BYTES_PER_ROW = 200;

const HNSW = {
  name: 'hnsw',
  label: 'HNSW',
  structure: 'graph',
  width: {
    setting: 'hnsw.ef_search',
    max: 1000,
    meaning: 'How many rows one pass of the scan hands over.',
    shortName: 'ef',
    scanEnds: 'after hnsw.ef_search rows',
  },
  iteration: {
    setting: 'hnsw.iterative_scan',
    hasStrictOrder: true,
    limits: { 'hnsw.max_scan_tuples': '2147483647', 'hnsw.scan_mem_multiplier': '1000' },
    budget: { rows: 'hnsw.max_scan_tuples', memory: 'hnsw.scan_mem_multiplier' },
  },
  options: { m: { default: 16, max: 100 }, ef_construction: { default: 64, max: 1000 } },
  maxDimensions: { vector: 2000, halfvec: 4000 },
  recallHelp: 'raise hnsw.ef_search, or build the index with a larger m or ef_construction',
  distancesPerBuffer: () => 1,
} as const satisfies IndexMethod;

const IVFFLAT: IndexMethod = {
  name: 'ivfflat',
  label: 'IVFFlat',
  structure: 'lists',
  width: {
    setting: 'ivfflat.probes',
    max: 32768,
    meaning: 'How many lists one pass of the scan reads.',
    shortName: 'probes',
    scanEnds: 'after ivfflat.probes lists',
  },
  iteration: {
    setting: 'ivfflat.iterative_scan',
    hasStrictOrder: false,
    limits: { 'ivfflat.max_probes': '32768' },
  },
  options: { lists: { default: 100, max: 32768 } },
  maxDimensions: { vector: 2000, halfvec: 4000 },
  recallHelp: 'raise ivfflat.probes, or rebuild the index now that the table has rows',
  // A scan compares every vector on a page. Each takes 4 bytes a dimension, and 24 bytes of headers.
  distancesPerBuffer: (dimensions) => Math.max(1, Math.floor(PAGE_BYTES / (4 * dimensions + 24))),
};

export const INDEX_METHODS: readonly IndexMethod[] = [HNSW, IVFFLAT];

/** The method of every vector index that advisor proposes. */
export const PROPOSED_METHOD = HNSW;

/** A regular expression that matches the name of any method. JavaScript and Postgres read it alike. */
export const METHOD_PATTERN = `(?:${INDEX_METHODS.map(({ name }) => name).join('|')})`;

/** Returns undefined for a method that is not pgvector's, such as btree. */
export function findIndexMethod(name: string | undefined): IndexMethod | undefined {
  return INDEX_METHODS.find((method) => method.name === name);
}

/** The method of an index that is known to be a vector index. */
export function indexMethod(name: string): IndexMethod {
  const method = findIndexMethod(name);
  if (!method) throw new Error(`${name} is not a method of vector index`);
  return method;
}

export function isGraphMethod(name: string | undefined): boolean {
  return findIndexMethod(name)?.structure === 'graph';
}

export function isListMethod(name: string | undefined): boolean {
  return findIndexMethod(name)?.structure === 'lists';
}

/** The method that a setting belongs to, by its prefix. Any other setting has none. */
export function methodOfSetting(setting: string): IndexMethod | undefined {
  return INDEX_METHODS.find(({ name }) => setting.startsWith(`${name}.`));
}

/** Reads one of a method's options from an index's definition, as Postgres prints it. */
export function indexOption({ options }: IndexMethod, option: string, definition: string): number {
  return Number(new RegExp(`[( ]${option}='?(\\d+)`).exec(definition)?.[1] ?? options[option]?.default);
}

/** Whether the server has iterative scans for a method, given the settings that were read from it. */
export function canIterate({ iteration }: IndexMethod, settings: ReadonlyMap<string, string>): boolean {
  return settings.has(iteration.setting);
}

/** Whether a scan goes on past its first pass under these settings. */
export function scansIteratively(method: IndexMethod, settings: ReadonlyMap<string, string>): boolean {
  return canIterate(method, settings) && settings.get(method.iteration.setting) !== 'off';
}

/** The most rows that an iterative scan may visit under these settings, before it reaches its limit on rows or on memory. */
export function scanBudget({ iteration }: IndexMethod, settings: ReadonlyMap<string, string>): number {
  if (!iteration.budget || !settings.has(iteration.budget.rows)) return Infinity;
  const [, amount, unit = 'kB'] = /^(\d+)(\w+)?$/.exec(settings.get('work_mem') ?? '') ?? [];
  const workBytes = Number(amount ?? Infinity) * 1024 ** MEMORY_UNITS.indexOf(unit);
  const fitting = (workBytes * Number(settings.get(iteration.budget.memory))) / SCAN_BYTES_PER_ROW;
  return Math.min(Number(settings.get(iteration.budget.rows)), fitting);
}

/** pgvector's own types. It can also index Postgres's `bit`. */
export const VECTOR_TYPES: readonly string[] = ['vector', 'halfvec', 'sparsevec'];

/** The features that each version of pgvector added, newest first. */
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

/** A part of pgvector, and the version that introduced it. */
export interface PgvectorFeature {
  readonly pgvector: string;
  readonly feature: string;
}

/** The newest feature that some SQL names. */
export function newestFeatureIn(sql: string): PgvectorFeature | undefined {
  return FEATURES.flatMap(({ pgvector, pattern }) => {
    const feature = pattern.exec(sql)?.[0];
    return feature ? { pgvector, feature } : [];
  })[0];
}

/** Whether an installed version of pgvector lacks a feature. */
export function lacksFeature(
  installed: string,
  feature: PgvectorFeature | undefined,
): feature is PgvectorFeature {
  return feature !== undefined && isOlderVersion(installed, feature.pgvector);
}

export function isOlderVersion(version: string, other: string): boolean {
  return version.localeCompare(other, 'en', { numeric: true }) < 0;
}

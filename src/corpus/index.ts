// Generates, imports or samples rows, and gives each probe its true answer.
export { randomFor, type SeededDatabase } from './build.js';
export { openCorpora, type Corpus } from './corpus.js';
export { readColumnValues } from './files/importer.js';
export { forecastRun } from './forecast.js';
export { withProductionSettings } from './live/server.js';
export { allowBuildMemory, prepareProject, type PreparedProject } from './prepare.js';
export { countScopes, MAX_PROBES, PROBES_PER_ROUND, SIZE_CLASSES } from './probes/drafts.js';
export { PROBE_KINDS, ScopeProbes, type ProbeKind } from './probes/scope-probes.js';
export { readKeys, readPlacement, rowKey } from './probes/stored-rows.js';
export { createWorkload, UnscopedError, type Slice, type Workload } from './probes/workload.js';
export { Random } from './random.js';
export { DEFAULT_JUDGED_ROWS, summariseScales, tableGrowth, type Scale } from './scale.js';
export { INVENTED_UUID } from './seed/options.js';
export type { Answer, Probe, Truth } from './truth/source.js';
export { hashPoint } from './vectors/points.js';

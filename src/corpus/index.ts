// Generates, imports or samples rows, and gives each probe its true answer.
export type { Probe } from './answer-probes.js';
export { randomFor, type SeededDatabase } from './build.js';
export { openCorpora, type Corpus } from './corpus.js';
export { readColumnValues } from './files/column-values.js';
export { forecastRun } from './forecast.js';
export { UnscopedError } from './idle-scopes.js';
export { withProductionSettings } from './live/server.js';
export { allowBuildMemory, prepareProject, type PreparedProject } from './prepare.js';
export { countScopes, MAX_PROBES, PROBES_PER_ROUND } from './probes.js';
export { Random } from './random.js';
export { PROBE_KINDS, ScopeProbes, type ProbeKind } from './scope-probes.js';
export { INVENTED_UUID } from './seed/options.js';
export { createWorkload, type Slice, type Workload } from './slices.js';
export { readPlacement, rowKey } from './stored-rows.js';
export type { Truth } from './truth.js';

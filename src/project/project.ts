// Loads a project: the config, and the schema, statements, corpora and candidates that it names.
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { AdvisorError, LIMITS, list, needsMigration, type Change, type Provenance } from '../core/index.js';
import type { Source } from '../sql/index.js';
import { baseline, readCandidates, type Candidate } from './candidates/candidate.js';
import { checkTraffic, type Bars, type Config, type Traffic, type Waiver } from './config/keys.js';
import { parseConfig, type ConfigError } from './config/read.js';
import { readCorpus, type ProjectCorpus } from './corpora.js';
import type { HoleTexts } from './extract/interpolations.js';
import { readQuery, readStatement, type ProjectQuery, type ReadInput } from './query.js';
import { readSchemaPlan, type SchemaPlan } from './schema.js';
import { fileRef, findUnsaved, hashText, readText, type UnsavedFiles } from './text-file.js';

/** Everything that the user wrote, read and checked as far as is possible without a database. */
export interface Project {
  readonly root: string;
  readonly schema: SchemaPlan;
  readonly queries: readonly ProjectQuery[];
  readonly corpora: readonly ProjectCorpus[];
  /** The SQL expressions that the user gave for columns of generated rows, by `table.column`. */
  readonly columns: Readonly<Record<string, string>>;
  /** The baseline is always the first candidate. */
  readonly candidates: readonly Candidate[];
  readonly plannerSettings: Readonly<Record<string, string>>;
  readonly bars: Bars;
  readonly allow: readonly Change[];
  readonly caps: Config['caps'];
  readonly traffic: Traffic;
  readonly productionRows: number | undefined;
  /** The rows of each table of the live database, by SQL name. It is empty until one has been read. */
  readonly liveRows: ReadonlyMap<string, number>;
  /** Production's versions. Those that the config leaves out are added when a live database is read. */
  readonly productionVersions: NonNullable<Provenance['production']>;
  readonly waivers: readonly Waiver[];
  /** The scope values that production has, keyed by the columns of a for-each. */
  readonly realScopes: Config['generate']['scopes'];
  readonly caveats: readonly string[];
  /** The SHA-256 of each file that was read. */
  readonly inputs: Readonly<Record<string, string>>;
  readonly configError: ConfigError;
}

/** A project, with the config as it was written. */
export interface ConfiguredProject extends Project {
  readonly config: Config;
}

interface LoadOptions {
  /** The values of top-level keys that the config may leave out. */
  readonly defaults?: object;
  readonly unsaved?: UnsavedFiles;
}

/** Loads the whole project. The default `candidates` folder may be missing, but one that is named must exist. */
export async function loadProject(configFile: string, candidatesFolder?: string): Promise<ConfiguredProject> {
  const project = await loadCorpora(await loadWithoutCorpora(configFile));
  const { root, queries } = project;
  const inputs = { ...project.inputs };
  const folder = fileRef(root, candidatesFolder === undefined ? 'candidates' : resolve(candidatesFolder));
  const present = candidatesFolder !== undefined || existsSync(folder.path);
  const candidates = [
    baseline,
    ...(present ? await readCandidates(folder, queries, hashingReader(root, inputs)) : []),
  ];
  return { ...project, candidates, inputs };
}

/** Narrows `allow` to the kinds of change that the application can make alone. */
export function withoutMigrations<P extends Project>(project: P): P {
  const allow = project.allow.filter((change) => !needsMigration(change));
  if (allow.length > 0) return { ...project, allow };
  const help = 'add setting or statement to allow, or leave out --no-migration';
  throw project.configError(['allow'], 'every kind of change that is allowed needs a migration', help);
}

/** Adds the corpora to a project that was loaded without them. */
export async function loadCorpora(project: ConfiguredProject): Promise<ConfiguredProject> {
  const { root, config, configError } = project;
  const inputs = { ...project.inputs };
  const read = hashingReader(root, inputs);
  const corpora: ProjectCorpus[] = [];
  for (const [name, corpus] of Object.entries(config.corpora)) {
    corpora.push(await readCorpus(name, corpus, { root, inputs, read, configError }));
  }
  return { ...project, corpora, inputs };
}

/** Loads the project without its corpora and candidates, whose files may be large or not checked out. */
export async function loadWithoutCorpora(
  configFile: string,
  { defaults, unsaved }: LoadOptions = {},
): Promise<ConfiguredProject> {
  const root = dirname(resolve(configFile));
  if (!existsSync(configFile)) {
    throw new AdvisorError('there is no such config file', {
      position: { file: configFile },
      help: 'write one with advisor init, or name one with --config',
    });
  }
  const inputs: Record<string, string> = {};
  const read = hashingReader(root, inputs, unsaved);
  const source = await read(resolve(configFile), LIMITS.configSize);
  const { config, configError } = parseConfig(source, defaults);

  checkTraffic(config, configError);

  const project = await loadSchemaOnly(root, config, configError, unsaved);
  for (const { file, text } of project.schema.sources) inputs[file] = hashText(text);

  const readReference = (reference: string, texts: HoleTexts) => readStatement(root, reference, read, texts);
  const queries: ProjectQuery[] = [];
  for (const [name, query] of Object.entries(config.queries)) {
    queries.push(await readQuery(name, query, readReference, configError));
  }
  return { ...project, config, queries, inputs, caveats: guessCaveats(source) };
}

/** Loads a project that has a config's schema and settings, but no queries, corpora or candidates. */
export async function loadSchemaOnly(
  root: string,
  config: Omit<Config, 'queries'>,
  configError: ConfigError,
  unsaved?: UnsavedFiles,
): Promise<Project> {
  const { bars, allow, caps, traffic, productionRows, columns, postgres } = config;
  return {
    root,
    schema: await readSchemaPlan(root, config.schema, configError, unsaved),
    columns,
    bars,
    allow,
    caps,
    traffic,
    productionRows,
    liveRows: new Map(),
    productionVersions: {
      postgres: postgres.version === undefined ? undefined : Number.parseInt(postgres.version),
      pgvector: postgres.pgvector,
    },
    configError,
    waivers: config.waive,
    caveats: [],
    inputs: {},
    queries: [],
    corpora: [],
    candidates: [baseline],
    plannerSettings: postgres.settings,
    realScopes: config.generate.scopes,
  };
}

/** Makes a function that reads files relative to the root, and records the hash of each in `inputs`. */
function hashingReader(root: string, inputs: Record<string, string>, unsaved?: UnsavedFiles): ReadInput {
  return async (name, limit) => {
    const ref = fileRef(root, name);
    const source = findUnsaved(ref, unsaved) ?? (await readText(ref, limit));
    inputs[source.file] = hashText(source.text);
    return source;
  };
}

/** A caveat if the config still has init's guesses, since a verdict on a guess may not hold for the application. */
function guessCaveats({ file, text }: Source): string[] {
  const lines = text
    .split('\n')
    .flatMap((line, index) => (/^\s*[^\s#].*\s# guess:/.test(line) ? String(index + 1) : []));
  if (lines.length === 0) return [];
  const where = `${lines.length > 1 ? 'lines' : 'line'} ${list(lines)}`;
  return [
    `${file} still has guesses, on ${where}, so this result may not hold for the application. Check each, and delete its comment.`,
  ];
}

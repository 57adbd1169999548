import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { AdvisorError, LIMITS, list, type Change } from '../core/index.js';
import type { Source } from '../sql/index.js';
import { baseline, type Candidate } from './candidate.js';
import type { Bars, Config, Waiver } from './config.js';
import { readCorpus, type ProjectCorpus } from './corpora/read.js';
import { checkTraffic, type Caps, type Traffic } from './production-config.js';
import { readCandidates } from './read-candidates.js';
import { parseConfig, type ConfigError } from './read-config.js';
import { readQuery, type ProjectQuery } from './read-query.js';
import { readStatement, type ReadInput } from './read-statement.js';
import { readSchemaPlan, type SchemaPlan } from './schema-plan.js';
import { fileRef, hashText, readText } from './text-file.js';

/** Everything that the user wrote, read and checked as far as is possible without a database. */
export interface Project {
  readonly root: string;
  readonly schema: SchemaPlan;
  readonly queries: readonly ProjectQuery[];
  readonly corpora: readonly ProjectCorpus[];
  /** An SQL expression for each column of generated rows that the user has settled, by `table.column`. */
  readonly columns: Readonly<Record<string, string>>;
  /** The baseline first. */
  readonly candidates: readonly Candidate[];
  readonly plannerSettings: Readonly<Record<string, string>>;
  readonly bars: Bars;
  readonly allow: readonly Change[];
  readonly caps: Caps;
  readonly traffic: Traffic;
  readonly productionRows: number | undefined;
  readonly waivers: readonly Waiver[];
  /** Production's scopes, by the columns of a for-each. */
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

export async function loadProject(configFile: string, candidatesFolder?: string): Promise<ConfiguredProject> {
  const project = await loadCorpora(await loadWithoutCorpora(configFile));
  const { root, queries } = project;
  const inputs = { ...project.inputs };
  const folder = fileRef(root, candidatesFolder === undefined ? 'candidates' : resolve(candidatesFolder));
  const present = candidatesFolder !== undefined || existsSync(folder.path);
  const candidates = [
    baseline,
    ...(present ? await readCandidates(folder, queries, readerFor(root, inputs)) : []),
  ];
  return { ...project, candidates, inputs };
}

export async function loadCorpora(project: ConfiguredProject): Promise<ConfiguredProject> {
  const { root, config, configError } = project;
  const inputs = { ...project.inputs };
  const read = readerFor(root, inputs);
  const corpora: ProjectCorpus[] = [];
  for (const [name, corpus] of Object.entries(config.corpora)) {
    corpora.push(await readCorpus(name, corpus, { root, inputs, read, configError }));
  }
  return { ...project, corpora, inputs };
}

/** The project without its corpora and candidates, whose files may be large, or not checked out. */
export async function loadWithoutCorpora(configFile: string): Promise<ConfiguredProject> {
  const root = dirname(resolve(configFile));
  if (!existsSync(configFile)) {
    throw new AdvisorError('there is no such config file', {
      position: { file: configFile },
      help: 'write one with advisor init, or name one with --config',
    });
  }
  const inputs: Record<string, string> = {};
  const read = readerFor(root, inputs);
  const source = await read(resolve(configFile), LIMITS.configSize);
  const { config, configError } = parseConfig(source);

  checkTraffic(config, configError);

  const schema = await readSchemaPlan(root, config.schema, configError);
  for (const { file, text } of schema.sources) inputs[file] = hashText(text);

  const queries: ProjectQuery[] = [];
  for (const [name, query] of Object.entries(config.queries)) {
    queries.push(
      await readQuery(name, query, (reference) => readStatement(root, reference, read), configError),
    );
  }

  const { bars, allow, caps, traffic, productionRows, columns, postgres, waive: waivers } = config;
  return {
    ...{ root, config, schema, queries, columns, bars, allow, waivers, inputs, configError },
    ...{ caps, traffic, productionRows },
    caveats: guessesIn(source),
    corpora: [],
    candidates: [baseline],
    plannerSettings: postgres.settings,
    realScopes: config.generate.scopes,
  };
}

/** Reads files by their paths from the root, and notes the hash of each in `inputs`. */
function readerFor(root: string, inputs: Record<string, string>): ReadInput {
  return async (name, limit) => {
    const source = await readText(fileRef(root, name), limit);
    inputs[source.file] = hashText(source.text);
    return source;
  };
}

/** A verdict on what init guessed must not pass for one on the application. */
function guessesIn({ file, text }: Source): string[] {
  const lines = text
    .split('\n')
    .flatMap((line, index) => (/^\s*[^\s#].*\s# guess:/.test(line) ? String(index + 1) : []));
  const where = `${lines.length > 1 ? 'lines' : 'line'} ${list(lines)}`;
  return lines.length > 0
    ? [
        `${file} still has guesses from init, on ${where}, so this result may not hold for the application. Check each, and delete its comment.`,
      ]
    : [];
}

// Decides what the user runs after init: a measurement, or a capture of what init could not read.
import { dirname, join, posix } from 'node:path';
import { commandWords, configFlag, list, shellWord, type InitReport } from '../../core/index.js';
import { fileRef, type FoundSearch } from '../../project/index.js';
import { withAddress } from './address-variables.js';
import type { Application, Repository } from './applications.js';
import type { ConfigDraft, DraftEntry, DraftSchema, InitProblem } from './draft.js';
import { findTestCommand } from './find-tests.js';
import { findRunner } from './runners.js';
import type { SearchPlace } from './search-callers.js';
import { joinCommands, quotePath } from './shell.js';
import type { Obstacle } from './test-evidence.js';

export interface NextStep extends Pick<InitReport, 'advice' | 'next'> {
  /** The config's `capture` key, which is only written if the config has no query. */
  readonly capture?: DraftEntry<string>;
}

interface Situation {
  readonly root: string;
  /** The config's path, as the user gave it. */
  readonly config: string;
  readonly repository: Repository;
  readonly schemas: readonly DraftSchema[];
  readonly draft: ConfigDraft;
  /** The application's searches that no query of the draft stands for. */
  readonly missed: readonly FoundSearch[];
}

const TO_DO_RULES: readonly InitProblem['rule'][] = [
  'schema-not-applied',
  'index-left-out',
  'statement-left-out',
  'width-unknown',
];
const ANY_COMMAND = 'COMMAND';
const CHECK_COMMAND =
  'advisor points DATABASE_URL at a throwaway database for them. They must connect to no other';
const WHY_NOT_TESTS: Readonly<Record<Obstacle['kind'], string>> = {
  'no-tests': 'init found no tests of this code',
  'no-reach': 'The project has tests, but none seems to reach the search',
  'no-database': "The tests of this code do not seem to read the database's address from the environment",
  mock: 'The tests of this code mock the database, so they cannot be captured',
  'own-database': 'The tests of this code start a database of their own, so they cannot be captured',
  'no-runner': 'The project has tests, but its manifest names no runner for them',
};
const NEEDS_A_LOG = 'FILE is a Postgres log that holds the searches';
const NO_SEARCH =
  'init found no pgvector search in this project, so there is nothing to measure. If the search is in another folder, run init there.';

export async function chooseNextStep(situation: Situation): Promise<NextStep> {
  const { config, draft } = situation;
  const step = await chooseForSearches(situation);
  const files = draft.problems.flatMap(({ rule, position }) =>
    rule === 'index-left-out' && position ? position.file : [],
  );
  if (files.length === 0 || step.next.length === 0) return step;

  const lack = `The schema lacks vector indexes that the application builds, so it is not ready to be measured. Add them under schema.after in ${config}, or delete its schema key and have capture record them: the command for capture must run the code in ${list(files)} before it searches.`;
  if (step.next[0]?.startsWith('advisor capture')) return { ...step, advice: `${lack} ${step.advice}` };
  const line = await withAddress(situation.root, situation.repository, ANY_COMMAND);
  return {
    advice: `${lack} Give such a script in place of ${ANY_COMMAND}. ${step.advice}`,
    next: [`advisor capture${configFlag(config)} -- ${commandWords(line)}`, ...step.next],
  };
}

async function chooseForSearches(situation: Situation): Promise<NextStep> {
  const { config, repository, draft, missed } = situation;
  const flag = configFlag(config);
  const measure = [`advisor lint${flag}`, `advisor evaluate${flag}`];
  const hasQueries = draft.queries.length > 0;
  const marks = draft.problems.some(({ rule }) => TO_DO_RULES.includes(rule))
    ? '"guess" or "To do"'
    : '"guess"';
  const lacksWidth = draft.problems.some(({ rule }) => rule === 'width-unknown');
  const addWidth = lacksWidth
    ? `Add the width of your embeddings to ${config}, as advisor evaluate needs it. `
    : '';
  const check = `${addWidth}Check the lines of ${config} that are marked ${marks}.`;
  if (hasQueries && missed.length === 0) return { advice: `${check} Then run:`, next: measure };

  const searchFile =
    (missed.find(({ usesHttp }) => !usesHttp) ?? missed[0])?.file ?? repository.chosen.searchFile;
  if (searchFile === undefined) return { advice: NO_SEARCH, next: [] };

  const usesHttp =
    missed.length > 0 ? missed.every((each) => each.usesHttp) : /(?:^|\/)supabase\//.test(searchFile);
  const fromLog = `advisor capture${flag} --log FILE`;
  if (usesHttp) {
    const why = 'go through an HTTP API, so only the database sees their SQL';
    if (hasQueries) {
      const advice = `${check} Some searches ${why}. The first command adds them, where ${NEEDS_A_LOG}:`;
      return { advice, next: [fromLog, ...measure] };
    }
    const advice = `The searches ${why}. To start from a live database, delete ${config} and run advisor init${flag} --url URL. Or run this, where ${NEEDS_A_LOG}:`;
    return { advice, next: [fromLog] };
  }

  const direct = missed.filter((each) => !each.usesHttp);
  const [first = { file: searchFile, names: [] }, ...others] = direct.map(toSearchPlace);
  const { line, obstacle } = await findCaptureCommand(situation, [first, ...others]);
  const name = direct[0] && findFunctionName(direct[0]);
  const giveScript = `a script that makes one search through ${name ? `${name} in ` : ''}${searchFile}`;
  const command = `advisor capture${flag} -- ${commandWords(line)}`;
  const caution = obstacle
    ? `${describeObstacle(obstacle)}. Either run ${fromLog}, where ${NEEDS_A_LOG}, or in place of ${ANY_COMMAND} give ${giveScript}`
    : `It runs the project's tests, and ${CHECK_COMMAND}`;
  if (hasQueries) {
    const advice = `${check} The config lacks some searches, and the first command below adds them. ${caution}:`;
    return { advice, next: [command, ...measure] };
  }
  const why =
    missed.length > 0
      ? 'init could not take a statement from the source'
      : `init can see no statement, but ${searchFile} shows that the project uses pgvector`;
  return {
    advice: `${why}. This command records the schema and the SQL that the application sends. ${caution}:`,
    next: [command],
    capture: {
      value: line,
      guess: obstacle
        ? `in place of ${ANY_COMMAND}, give ${giveScript}`
        : `it runs the tests, and ${CHECK_COMMAND}`,
    },
  };
}

/** Names an application that needs a config of its own. */
export function otherApplicationProblem({ folder, searchFile }: Application, config: string): InitProblem {
  return {
    rule: 'application-left-out',
    message: `${folder} is another application, so this config says nothing about its searches`,
    help: `run advisor init --config ${shellWord(join(dirname(config), folder, 'advisor.yaml'))}`,
    position: searchFile === undefined ? undefined : { file: searchFile },
  };
}

function toSearchPlace({ file, name, statement }: FoundSearch): SearchPlace {
  const around = statement?.own.within.filter(({ isFunction }) => isFunction).map((each) => each.name) ?? [];
  // Inside a function, a statement's own name is that of a local variable, which no test can use.
  return { file, names: around.length > 0 || name === null ? around : [name] };
}

function findFunctionName({ name, statement }: FoundSearch): string | undefined {
  return statement ? statement.own.within.find(({ isFunction }) => isFunction)?.name : (name ?? undefined);
}

function describeObstacle({ kind, file }: Obstacle): string {
  return `${WHY_NOT_TESTS[kind]}${file === undefined ? '' : ` (see ${file})`}`;
}

/** The tests, after the migrations if those are code that neither capture nor the tests would apply. */
async function findCaptureCommand(situation: Situation, places: readonly [SearchPlace, ...SearchPlace[]]) {
  const { root, repository, draft } = situation;
  const found = await findTestCommand(root, places, repository.packages);
  const tests = 'line' in found ? found : undefined;
  const runner = draft.vectorColumns.length > 0 ? undefined : await findCodeMigrations(situation);
  const last = tests ?? { folder: runner?.folder ?? '.', line: ANY_COMMAND };
  const needsRunner = runner && !(tests && runner.runsWithTests);
  const line = needsRunner ? joinCommands(runner, last) : joinCommands(last);
  return {
    line: await withAddress(root, repository, line),
    obstacle: 'line' in found ? undefined : found,
  };
}

/** The command that applies the application's migrations, if they are code. */
async function findCodeMigrations({ root, repository, schemas }: Situation) {
  // A folder of migrations is only a guess if it holds node-pg-migrate's JS or TS.
  const migrations = schemas.find(({ guess }) => guess !== undefined)?.value.migrations;
  const owner = repository.packages.find(({ files }) =>
    files.some((file) => posix.dirname(file) === migrations),
  );
  if (!migrations || !owner?.manifests.some(({ text }) => text.includes('"node-pg-migrate"'))) {
    return findRunner(root, repository.chosen.schemaFiles);
  }
  const path = quotePath(fileRef(owner.folder, join(root, migrations)).file);
  const line = `npx --no -- node-pg-migrate up --migrations-dir ${path}`;
  return { folder: fileRef(root, owner.folder).file, line, runsWithTests: false };
}

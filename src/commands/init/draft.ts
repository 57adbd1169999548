// The draft of the config that init puts together, and how the draft is written as YAML.
// A "starter" is an SQL file that init writes, where the project has none that the config could name.
import { Document, isMap, isNode, isScalar, visit, type Node } from 'yaml';
import { formatPosition, freeName, type AdvisorError, type Position } from '../../core/index.js';
import type { QueryConfig, SchemaConfig } from '../../project/index.js';
import { oneLine } from '../../report/index.js';
import type { Source } from '../../sql/index.js';
import type { LikelySearch } from './find-statements.js';

/** The project that init looks through. `files` are relative to `root`. */
export interface InitWorkspace {
  readonly root: string;
  readonly files: readonly string[];
  /** The new folder for the SQL files that init writes. */
  readonly starters: string;
  readonly onProgress: (message: string) => void;
}

/** One value of the config. If it is a guess, `guess` is the comment that tells the user what to check. */
export interface DraftEntry<Value> {
  readonly value: Value;
  readonly guess?: string;
}

export type DraftParameter = QueryConfig['params'][string];
export type DraftSetting = string | { readonly scope: string };

export interface DraftQuery {
  readonly name: string;
  readonly sql: string;
  /** The file that `sql` names, if init is to write that file. */
  readonly starter?: Source;
  /** The comment on `sql`, if init made the statement up or reading it would import a module. */
  readonly guess?: string;
  readonly params?: Readonly<Record<string, DraftEntry<DraftParameter>>>;
  readonly role?: DraftEntry<string>;
  readonly settings?: Readonly<Record<string, DraftEntry<DraftSetting>>>;
}

export interface DraftSchema extends DraftEntry<Partial<SchemaConfig>> {
  /** The file that `before` names, if init is to write that file. */
  readonly starter?: Source;
}

/** Something that the user has yet to do. */
export interface InitProblem {
  readonly rule: 'schema-not-applied' | 'statement-left-out' | 'statement-guessed' | 'value-guessed';
  readonly query?: string;
  readonly message: string;
  readonly help: string;
  readonly position?: Position;
}

export interface ConfigDraft {
  readonly schema: DraftSchema;
  /** Each vector column, written as `schema.table.column type`. */
  readonly vectorColumns: readonly string[];
  readonly queries: readonly DraftQuery[];
  readonly problems: readonly InitProblem[];
}

/** Names that a query's starter cannot have: `before` is the schema's, and Windows reserves the rest for devices. */
const RESERVED_FILE = /\/(?:before|con|prn|aux|nul|(?:com|lpt)\d)$/i;

/** The optional keys, which are written as a comment at the end of the config. */
const OPTIONAL_KEYS = `
The rows to measure on. These are the defaults; kind: sql and kind: file load your own.
corpora:
  adversarial: { kind: adversarial, inScope: 2000, decoys: 2000 }
  realistic: { kind: realistic, rows: 8000, scopes: 40 }

Production's planner settings decide which plan is measured. 1.1 is usual on SSDs.
postgres:
  settings: { random_page_cost: 1.1 }

What a query must meet to pass.
bars: { k: 10, recall: 0.9, fill: 0.99 }`;

export function entryValues<Value>(
  entries: Readonly<Record<string, DraftEntry<Value>>> = {},
): Record<string, Value> {
  return Object.fromEntries(Object.entries(entries).map(([key, { value }]) => [key, value]));
}

/** Gives each query a unique name, and each starter a file name that is unique even if letter case is ignored. */
export function withDistinctNames(queries: readonly DraftQuery[]): DraftQuery[] {
  const names = new Set<string>();
  const stems = new Set<string>();
  return queries.map((query) => {
    const name = freeName(query.name.replace(/[^\p{L}\p{N}_-]/gu, '_'), (each) => names.has(each));
    names.add(name);
    if (!query.starter) return { ...query, name };

    const isTaken = (each: string) => stems.has(each.toLowerCase()) || RESERVED_FILE.test(each);
    const stem = freeName(query.starter.file.replace(/\.sql$/, ''), isTaken);
    stems.add(stem.toLowerCase());
    return { ...query, name, sql: `${stem}.sql`, starter: { ...query.starter, file: `${stem}.sql` } };
  });
}

export function leftOutProblem(search: LikelySearch, error: AdvisorError): InitProblem {
  const { name, sql, starter, position } = search;
  // A starter that is left out is never written, so the problem must not point into that file.
  const place = [error.position, position].find((each) => each && each.file !== starter?.file);
  const message = `${starter ? name : sql} is left out: ${error.message}`;
  return { rule: 'statement-left-out', message, help: error.help, position: place };
}

/** Writes a draft as YAML, with a comment on each guess and a "To do" for what init could not do. */
export function formatConfigDraft(
  { schema, vectorColumns, queries, problems }: ConfigDraft,
  jsonSchemaPath: string,
): string {
  const document = new Document({
    schema: schema.value,
    queries: Object.fromEntries(queries.map((query) => [query.name, queryConfig(query)])),
  });
  const annotate = (path: readonly string[], { guess }: Pick<DraftEntry<unknown>, 'guess'>) => {
    const node = document.getIn(path, true) as Node;
    if (isMap(node)) node.flow = true;
    if (guess) node.comment = ` guess: ${oneLine(guess)}`;
  };
  annotate(['schema', Object.keys(schema.value)[0] ?? ''], schema);
  for (const { name, params = {}, role, settings = {}, guess } of queries) {
    annotate(['queries', name, 'sql'], { guess });
    for (const [key, entry] of Object.entries(params)) annotate(['queries', name, 'params', key], entry);
    for (const [key, entry] of Object.entries(settings)) annotate(['queries', name, 'settings', key], entry);
    if (role) annotate(['queries', name, 'role'], role);
  }

  // A parameter's position is written as 1 and not as "1", which is easier to read.
  visit(document, {
    Scalar(place, scalar) {
      if (place === 'key' && /^[1-9]\d{0,4}$/.test(String(scalar.value))) scalar.value = Number(scalar.value);
    },
  });

  const toDo = (rule: string) =>
    problems
      .filter((problem) => problem.rule === rule)
      .flatMap(({ message, help, position }) => [
        `To do: ${position ? `${formatPosition(position)}: ` : ''}${message}`,
        `  ${help}`,
      ]);
  const commentAbove = (key: string, lines: readonly string[]) => {
    const pair = isMap(document.contents)
      ? document.contents.items.find((item) => isScalar(item.key) && item.key.value === key)
      : undefined;
    if (isNode(pair?.key)) {
      Object.assign(pair.key, { commentBefore: comment(lines), spaceBefore: key !== 'schema' });
    }
  };
  commentAbove('schema', [
    'How the schema is made.',
    ...vectorColumns.map((column) => `Vector column: ${column}`),
    ...toDo('schema-not-applied'),
  ]);
  commentAbove('queries', [
    "The application's statements. A scope varies from probe to probe, and a value is fixed.",
    ...toDo('statement-left-out'),
  ]);
  document.commentBefore = comment([
    `yaml-language-server: $schema=${jsonSchemaPath}`,
    'Written by advisor init. Check each line that is marked as a guess, and then delete its comment.',
  ]);
  document.comment = comment(OPTIONAL_KEYS.trim().split('\n'));
  return document.toString({ lineWidth: 0, commentString: (text) => text.replace(/^(?=.)/gm, '#') });
}

function queryConfig({ sql, params, role, settings }: DraftQuery): object {
  const unlessEmpty = (values: object) => (Object.keys(values).length > 0 ? values : undefined);
  return {
    sql,
    params: unlessEmpty(entryValues(params)),
    role: role?.value,
    settings: unlessEmpty(entryValues(settings)),
  };
}

/** Makes the text of a YAML comment. Each line is flattened, as a line break would end the comment. */
function comment(lines: readonly string[]): string {
  return lines.map((line) => line && ` ${oneLine(line)}`).join('\n');
}

// The draft of the config that init puts together, and how the draft is written as YAML.
// A "starter" is an SQL file that init writes, where the project has none that the config could name.
import { Document, isMap, visit, type Node } from 'yaml';
import {
  formatPosition,
  freeName,
  joinSections,
  type AdvisorError,
  type Position,
} from '../../core/index.js';
import type { FoundSearch, QueryConfig, SchemaConfig } from '../../project/index.js';
import { oneLine } from '../../report/index.js';
import type { Source } from '../../sql/index.js';
import type { LikelySearch } from './find-statements.js';

/** The application that init looks through. `files` are relative to `root`. */
export interface InitWorkspace {
  readonly root: string;
  readonly files: readonly string[];
  readonly searches: readonly FoundSearch[];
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
  /** The comment on `sql`, if init wrote the call or reading it would import a module. */
  readonly guess?: string;
  /** Where the statement is in the source. */
  readonly position?: Position;
  readonly interpolate?: Readonly<Record<string, DraftEntry<string>>>;
  readonly params?: Readonly<Record<string, DraftEntry<DraftParameter>>>;
  readonly role?: DraftEntry<string>;
  readonly settings?: Readonly<Record<string, DraftEntry<DraftSetting>>>;
  /** The searched column, if nothing shows its width, and the line of config that would give it one. */
  readonly unknownWidth?: { readonly column: string; readonly configLine: string };
}

export interface DraftSchema extends DraftEntry<Partial<SchemaConfig>> {
  /** The file that `before` names, if init is to write that file. */
  readonly starter?: Source;
}

/** Something that the user has yet to do. */
export interface InitProblem {
  readonly rule:
    | 'schema-not-applied'
    | 'index-left-out'
    | 'statement-left-out'
    | 'statement-guessed'
    | 'value-guessed'
    | 'width-unknown'
    | 'application-left-out';
  readonly query?: string;
  readonly message: string;
  readonly help: string;
  readonly position?: Position;
}

export interface ConfigDraft {
  readonly schema?: DraftSchema;
  readonly capture?: DraftEntry<string>;
  /** Each vector column, written as `schema.table.column type`. */
  readonly vectorColumns: readonly string[];
  readonly queries: readonly DraftQuery[];
  readonly problems: readonly InitProblem[];
}

/** Names that a query's starter cannot have: `before` is the schema's, and Windows reserves the rest for devices. */
const RESERVED_FILE = /\/(?:before|con|prn|aux|nul|(?:com|lpt)\d)$/i;

const ABOUT_QUERIES =
  "The application's statements. A scope, such as a tenant, varies between test searches. A value is fixed.";
const ABOUT_CAPTURE = 'The command for advisor capture, which records the schema and the searches.';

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
export function formatConfigDraft(draft: ConfigDraft, editorHint: string): string {
  const { schema, capture, vectorColumns, queries, problems } = draft;
  const toDo = (rule: InitProblem['rule']) =>
    problems
      .filter((problem) => problem.rule === rule)
      .flatMap(({ message, help, position }) => [
        `To do: ${position ? `${formatPosition(position)}: ` : ''}${message}`,
        `  ${help}`,
      ]);
  const section = (lines: readonly string[], yaml: string | false = false) =>
    [...lines.map((line) => line && `# ${oneLine(line)}`), ...(yaml ? [yaml] : [])].join('\n');

  return joinSections([
    section([
      editorHint,
      'Written by advisor init. Check each line that is marked as a guess, and then delete its comment.',
    ]),
    section(
      [
        ...(schema ? ['How the schema is made.'] : []),
        ...vectorColumns.map((column) => `Vector column: ${column}`),
        ...toDo('schema-not-applied'),
        ...toDo('index-left-out'),
      ],
      schema && formatKey('schema', schema.value, [[Object.keys(schema.value).slice(0, 1), schema]]),
    ),
    section(
      [...(queries.length > 0 ? [ABOUT_QUERIES] : []), ...toDo('statement-left-out')],
      queries.length > 0 &&
        formatKey(
          'queries',
          Object.fromEntries(queries.map((query) => [query.name, queryConfig(query)])),
          queries.flatMap(queryEntries),
        ),
    ),
    toDo('width-unknown').length > 0 && section(toDo('width-unknown')),
    capture && section([ABOUT_CAPTURE], formatKey('capture', capture.value, [[[], capture]])),
    section(OPTIONAL_KEYS.trim().split('\n')),
  ]);
}

/** A value below a top-level key, by its path from that key. It is written on one line, with any guess after it. */
type PlacedEntry = readonly [path: readonly string[], entry: Pick<DraftEntry<unknown>, 'guess'>];

function queryEntries(query: DraftQuery): PlacedEntry[] {
  const { name, role } = query;
  return [
    [[name, 'sql'], query],
    ...(role ? [[[name, 'role'], role] as const] : []),
    ...(['interpolate', 'params', 'settings'] as const).flatMap((part) =>
      Object.entries<DraftEntry<unknown>>(query[part] ?? {}).map(
        ([key, entry]) => [[name, part, key], entry] as const,
      ),
    ),
  ];
}

function formatKey(key: string, value: unknown, entries: readonly PlacedEntry[]): string {
  const document = new Document({ [key]: value });
  for (const [path, { guess }] of entries) {
    const node = document.getIn([key, ...path], true) as Node;
    if (isMap(node)) node.flow = true;
    if (guess) node.comment = ` guess: ${oneLine(guess)}`;
  }

  // A parameter's position is written as 1 and not as "1", which is easier to read.
  visit(document, {
    Scalar(place, scalar) {
      if (place === 'key' && /^[1-9]\d{0,4}$/.test(String(scalar.value))) scalar.value = Number(scalar.value);
    },
  });

  return document.toString({ lineWidth: 0 }).trimEnd();
}

function queryConfig({ sql, interpolate, params, role, settings }: DraftQuery): object {
  const unlessEmpty = (values: object) => (Object.keys(values).length > 0 ? values : undefined);
  return {
    sql,
    interpolate: unlessEmpty(entryValues(interpolate)),
    params: unlessEmpty(entryValues(params)),
    role: role?.value,
    settings: unlessEmpty(entryValues(settings)),
  };
}

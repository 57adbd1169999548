import { Document, isMap, isNode, isScalar, visit, type Node } from 'yaml';
import { formatPosition } from '../../core/index.js';
import { oneLine } from '../../report/index.js';
import { entryValues, type ConfigDraft, type DraftEntry, type DraftQuery } from './draft.js';

const OPTIONAL = `
The rows to measure on. These are the defaults; kind: sql and kind: file load your own.
corpora:
  adversarial: { kind: adversarial, inScope: 2000, decoys: 2000 }
  realistic: { kind: realistic, rows: 8000, scopes: 40 }

Production's planner settings decide which plan is measured. 1.1 is usual on SSDs.
postgres:
  settings: { random_page_cost: 1.1 }

What a query must meet to pass.
bars: { k: 10, recall: 0.9, fill: 0.99 }`;

export function formatConfigDraft(
  { schema, vectorColumns, queries, problems }: ConfigDraft,
  jsonSchemaPath: string,
): string {
  const document = new Document({
    schema: schema.value,
    queries: Object.fromEntries(queries.map((query) => [query.name, configOf(query)])),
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

  // A position reads better as 1 than as "1".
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
  const above = (key: string, lines: readonly string[]) => {
    const pair = isMap(document.contents)
      ? document.contents.items.find((item) => isScalar(item.key) && item.key.value === key)
      : undefined;
    if (isNode(pair?.key)) {
      Object.assign(pair.key, { commentBefore: comment(lines), spaceBefore: key !== 'schema' });
    }
  };
  above('schema', [
    'How the schema is made.',
    ...vectorColumns.map((column) => `Vector column: ${column}`),
    ...toDo('schema-not-applied'),
  ]);
  above('queries', [
    "The application's statements. A scope varies from probe to probe, and a value is fixed.",
    ...toDo('statement-left-out'),
  ]);
  document.commentBefore = comment([
    `yaml-language-server: $schema=${jsonSchemaPath}`,
    'Written by advisor init. Check each line that is marked as a guess, and then delete its comment.',
  ]);
  document.comment = comment(OPTIONAL.trim().split('\n'));
  return document.toString({ lineWidth: 0, commentString: (text) => text.replace(/^(?=.)/gm, '#') });
}

function configOf({ sql, params, role, settings }: DraftQuery): object {
  const unlessEmpty = (values: object) => (Object.keys(values).length > 0 ? values : undefined);
  return {
    sql,
    params: unlessEmpty(entryValues(params)),
    role: role?.value,
    settings: unlessEmpty(entryValues(settings)),
  };
}

/** The user's names and errors go into comments, where a line break would start YAML. */
function comment(lines: readonly string[]): string {
  return lines.map((line) => line && ` ${oneLine(line)}`).join('\n');
}

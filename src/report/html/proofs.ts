// Each partial index's predicate, beside the part of the statement that proves it.
import {
  count,
  groupBy,
  list,
  unique,
  type IndexUse,
  type ProofStep,
  type Report,
} from '../../core/index.js';
import { withSymbol } from './marks.js';
import { code, folded, html, note, paragraph, section, type HtmlContent, type Markup } from './markup.js';

const MOST_OPEN = 6;
const MOST_OWNERS = 4;

const HOLDS = {
  always: [withSymbol('pass', ''), ' always'],
  'custom-plan': [withSymbol('flaky', ''), ' given the value'],
  never: [withSymbol('fail', ''), ' no'],
};
const PLANNER = {
  always: "Postgres's planner can use it.",
  'custom-plan':
    "Postgres's planner can use it when it sees the parameters' values, and not in a generic plan.",
  never: "Postgres's planner cannot use it.",
};

export function proofsSection({ candidates, queries = [] }: Report): HtmlContent {
  const uses = candidates.flatMap(({ name, indexes }) =>
    indexes.filter(({ predicate }) => predicate).map((use) => ({ ...use, owner: name })),
  );
  // The indexes of a for-each differ only in their values, and so have one proof.
  const proofs = groupBy(uses, (use) =>
    JSON.stringify([
      use.query,
      use.planner,
      stepsOf(use).map((step) => ({ ...step, condition: withoutValues(step) })),
    ]),
  ).map(proof);
  return (
    proofs.length > 0 &&
    section(
      'proofs',
      'Can the statement use each partial index?',
      paragraph(
        "A partial index holds only some rows. Postgres uses it only if the statement's own filter proves that no other row is wanted.",
      ),
      queries.map(({ name, file, sql }) => folded(`The statement ${name}, in ${file}`, code(sql))),
      proofs.slice(0, MOST_OPEN),
      proofs.length > MOST_OPEN && folded(`${proofs.length - MOST_OPEN} more`, proofs.slice(MOST_OPEN)),
    )
  );
}

function proof(alike: readonly [IndexUse & { owner: string }, ...(IndexUse & { owner: string })[]]): Markup {
  const [first] = alike;
  const others = unique(alike.map(({ index }) => index)).length - 1;
  const owners = unique(alike.map(({ owner }) => owner));
  const named =
    owners.length > MOST_OWNERS
      ? [...owners.slice(0, MOST_OWNERS - 1), `${owners.length - MOST_OWNERS + 1} more`]
      : owners;
  const row = ({ condition, implied, from }: ProofStep) =>
    html`<tr>
      <td><code>${condition}</code></td>
      <td>
        ${from.length > 0 ? html`<code>${from.join(' AND ')}</code>` : html`<span class="soft">${implied === 'never' ? 'nothing that implies it' : 'not recorded'}</span>`}
      </td>
      <td>${HOLDS[implied]}</td>
    </tr>`;
  const steps = stepsOf(first);
  const isElsewhere = first.planner === 'never' && first.implied !== null && first.implied !== 'never';
  const use = first.planner ? PLANNER[first.planner] : 'Whether the planner can use it could not be told.';
  return html`<h3>${first.index}${others > 0 && `, and ${count(others, 'index', 'indexes')} like it`}</h3>
    ${note(`In ${list(named)}, for the statement ${first.query}. ${use}${isElsewhere ? ' Its predicate is not the reason.' : ''}`)}
    ${
      steps.length === 0
        ? code(first.predicate ?? '')
        : html`<table class="proof">
            <thead>
              <tr>
                <th>The index holds rows where</th>
                <th>The statement says</th>
                <th>Proved</th>
              </tr>
            </thead>
            <tbody>
              ${steps.map(row)}
            </tbody>
          </table>`
    }`;
}

/** An earlier report has only the outcome of the whole proof. */
function stepsOf({ proof, predicate, implied, missing }: IndexUse): readonly ProofStep[] {
  if (proof || implied === null) return proof ?? [];
  return (implied === 'never' ? missing : [predicate ?? '']).map((condition) => ({
    condition,
    implied,
    from: [],
  }));
}

function withoutValues({ condition, implied }: ProofStep): string {
  return implied === 'always' ? condition : condition.replace(/'(?:[^']|'')*'|\b\d+\b/g, '');
}

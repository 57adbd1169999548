// Gives drafted probes their true answers.
import { at, groupBy } from '../core/index.js';
import {
  bindParameters,
  rethrowAtSource,
  setupSql,
  type Query,
  type Session,
  type StatementInput,
} from '../postgres/index.js';
import { errorAt } from '../sql/index.js';
import type { Eligibility } from './eligible.js';
import type { Point } from './points.js';
import type { ProbeDraft } from './probes.js';
import { vectorSpaceFor } from './space.js';
import type { StoredRows } from './stored-rows.js';
import { rankRows, type Truth } from './truth.js';

export interface Probe extends StatementInput {
  /** What the statement makes of the vector before it takes distances. */
  readonly asked: Point;
  readonly truth: Truth;
  /** Its number in a single scope's slice, from 1. Other probes are numbered by their place in their slice. */
  readonly number?: number;
  /** The vector as a point, and the row that it was made from. */
  readonly origin: {
    readonly point: Point;
    readonly own: { readonly key: string; readonly vector: Point } | undefined;
  };
}

export interface SeededTable {
  readonly database: Session;
  readonly query: Query;
  readonly k: number;
  readonly vectorSchema: string;
  readonly stored: StoredRows;
  readonly eligibility: Eligibility;
}

/** Multiples of a probe's distance from the row that it was made from. */
const STRETCHES = [1, 2, 3, 5];

/**
 * The probe for each draft that has something to find. Where the row that one was made from is the
 * whole answer, as with LIMIT 1, it moves away from that row until another is.
 */
export async function answerProbes(
  drafts: readonly ProbeDraft[],
  table: SeededTable,
): Promise<Map<ProbeDraft, Probe>> {
  const { eligibility } = table;
  const probes = new Map<ProbeDraft, Probe>();
  let open = drafts;
  for (const stretch of STRETCHES) {
    const tooEasy = [];
    for (const [draft, probe] of await answered(open, stretch, table)) {
      const { truth } = probe;
      if (truth.rows === 0) continue;
      const hasRivals = eligibility.variesWithVector || truth.eligible.size > 1;
      if (draft.own && hasRivals && truth.nearest.size === 1 && truth.nearest.has(draft.own.key)) {
        tooEasy.push(draft);
        continue;
      }
      const eligible = (await eligibility.listWithoutGap?.(probe)) ?? truth.eligible;
      probes.set(draft, { ...probe, truth: { ...truth, eligible } });
    }
    open = tooEasy;
  }
  return probes;
}

async function answered(drafts: readonly ProbeDraft[], stretch: number, table: SeededTable) {
  const { query, k, stored, eligibility } = table;
  const asking = [];
  for (const draft of drafts) {
    const { scope, own } = draft;
    const point = own && stretch > 1 ? own.stretched(stretch) : draft.vector;
    const input = { vector: vectorSpaceFor(query.column.type).text(point), scope };
    const asked = query.metric.plain.query ? point : await askedFor(input, table);
    const origin = { point, own: own && { key: own.key, vector: own.vector } };
    asking.push({ draft, probe: { ...input, asked, origin }, eligible: await eligibility.list(input) });
  }

  const { limit, offset, metric } = query;
  return groupBy(asking, ({ eligible }) => eligible).flatMap((group) => {
    const [{ eligible }] = group;
    const answers = rankRows(
      group.map(({ probe: { asked, origin } }) => {
        return { limit, offset, k, operator: metric.operator, vector: asked, own: origin.own?.key };
      }),
      stored.rows.filter(({ position }) => eligible.holds(position)),
      (row) => stored.rankedOf(row),
    );
    return group.map(({ draft, probe }, index): [ProbeDraft, Probe] => [
      draft,
      { ...probe, truth: { ...at(answers, index), eligible } },
    ]);
  });
}

/** Postgres rounds, normalises or quantises the query vector as the statement does. */
async function askedFor(
  input: StatementInput,
  { database, query, vectorSchema }: SeededTable,
): Promise<Point> {
  const space = vectorSpaceFor(query.metric.type);
  const text = `SELECT ${space.outputSql(query.metric.querySql, vectorSchema)}`;
  const help = 'pass the query vector itself as a parameter';
  const { rows } = await database
    .inRolledBackTransaction(
      () => database.queryText({ text, ...bindParameters(query, input) }),
      setupSql({ settings: query.innerSetup.settings }, input.scope),
    )
    .catch(rethrowAtSource(query.source, help, null));
  const output = rows[0]?.[0];
  if (!output) throw errorAt(query.source, 0, 'the query vector comes out as NULL', help);
  return space.fromOutput(output);
}

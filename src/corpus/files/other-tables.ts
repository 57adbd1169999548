// A file has the rows of one table. This gives its vectors and scopes to the other tables that a statement searches, or
// reads its query vector from.
import { at, uniqueBy } from '../../core/index.js';
import { Database, findFurtherParts } from '../../postgres/index.js';
import type { CorpusContext } from '../corpus.js';
import { createRowCompleter } from '../import.js';
import type { SeedData, SeedRow } from '../load.js';
import { readStoredRows, type StoredRow } from '../probes/stored-rows.js';
import { USE_AN_SQL_CORPUS } from '../seed/column-expressions.js';
import { readSeedModel } from '../seed/model.js';
import { explainRejection, SeedSolver } from '../seed/solver.js';
import { Staging } from '../seed/staging.js';

/** Reads the searched table back once it is loaded, and yields the rows of each other table. */
export async function* copyToOtherTables(
  database: Database,
  context: CorpusContext,
): AsyncGenerator<SeedData> {
  const { query, vectorSchema, refuse } = context;
  const parts = findFurtherParts(query).filter((part) => part.query.table !== query.table);
  if (parts.length === 0) return;
  const stored = await readStoredRows(database, query, vectorSchema);
  try {
    for (const { query: part, origins } of uniqueBy(parts, (each) => each.query.table)) {
      const { table, column } = part;
      const scopes = part.scopes.flatMap((scope) =>
        scope.column ? { column: scope.column, origin: origins.get(scope.sql) ?? '' } : [],
      );
      if (column.width !== query.column.width || scopes.length < part.scopes.length) {
        throw refuse(
          `the file has no rows for ${table.name}, and those of ${query.table.name} do not fit it`,
          USE_AN_SQL_CORPUS,
        );
      }
      const imported = scopes.map((each) => each.column);
      const model = await readSeedModel(database, {
        ...context,
        query: part,
        rows: stored.rows.length,
        imported,
      });
      const solver = new SeedSolver(model);
      const valuesOf = ({ scope }: StoredRow) => scopes.map(({ origin }) => scope[origin] ?? null);
      const complete = await createRowCompleter(solver, valuesOf(at(stored.rows, 0)));
      const staging = new Staging(solver);
      async function* rows(): AsyncGenerator<SeedRow> {
        for (const row of stored.rows.filter(({ vector }) => vector !== 'null')) {
          const number = row.position + 1;
          yield {
            number,
            vector: stored.readVector(row),
            cells: staging.stageRow(number, await complete(valuesOf(row)), valuesOf(row)),
          };
        }
      }
      yield {
        model,
        staging,
        rows: rows(),
        caveats: [
          `The file has the rows of one table, so ${table.name} was given the vectors and tenants of ${query.table.name}.`,
        ],
        rejected: (_, cause) => explainRejection(model, cause),
      };
    }
  } finally {
    stored.close();
  }
}

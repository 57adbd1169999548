import { bindParameters, rethrowAtSource, setupSql, type Database, type Query } from '../postgres/index.js';
import { columnsIn, identifier, literal, parametersIn, tableStep } from '../sql/index.js';
import { IN_SCOPE_ANGLES } from './adversarial.js';
import { Random } from './random.js';
import { vectorSpaceFor } from './space.js';
import { fromCoordinates, orthonormal } from './vectors.js';

/** The largest scale at which the farthest row in scope still meets the statement's similarity floor. */
export async function angleScale(database: Database, query: Query, width: number): Promise<number> {
  const { column, conditions, parameters, search, innerSetup } = query;
  const floors = conditions.filter(
    ({ term }) =>
      columnsIn(term).every((each) => each.column === column) &&
      parametersIn(term).some((number) => parameters[number - 1]?.kind === 'vector'),
  );
  const space = vectorSpaceFor(column.type);
  const plane = orthonormal(2, space.dimensions(width), new Random(0, 'floor'));
  const atAngle = (angle: number) =>
    space.text(space.fit(fromCoordinates([Math.cos(angle), Math.sin(angle)], plane), width));
  const alias = identifier(tableStep(search).through.alias);

  for (let scale = 1; floors.length > 0 && scale > 0.01; scale *= 0.8) {
    const text = `SELECT FROM (SELECT ${literal(atAngle(IN_SCOPE_ANGLES.to * scale))}::${column.sqlType} AS ${identifier(column.name)}) AS ${alias}
      WHERE ${floors.map((floor) => `(${floor.text})`).join(' AND ')}`;
    const { rowCount } = await database
      .inRolledBackTransaction(
        () => database.queryText({ text, ...bindParameters(query, { vector: atAngle(0), scope: {} }) }),
        setupSql({ settings: innerSetup.settings }, {}),
      )
      .catch(rethrowAtSource(query.source, 'seed the table yourself, with an sql corpus', null));
    if (rowCount > 0) return scale;
  }
  return 1;
}

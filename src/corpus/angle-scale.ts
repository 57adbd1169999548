import { bind, blame, enter, type Database, type Query } from '../postgres/index.js';
import { columnsIn, identifier, literal, parametersIn, tableStep } from '../sql/index.js';
import { IN_SCOPE_ANGLES } from './adversarial.js';
import { Random } from './random.js';
import { spaceOf } from './space.js';
import { orthonormal, turned } from './vectors.js';

/** The largest scale at which the farthest row in scope still meets the statement's similarity floor. */
export async function angleScale(database: Database, query: Query, width: number): Promise<number> {
  const { column, conditions, parameters, search, innerSession } = query;
  const floors = conditions.filter(
    ({ term }) =>
      columnsIn(term).every((each) => each.column === column) &&
      parametersIn(term).some((number) => parameters[number - 1]?.kind === 'vector'),
  );
  const space = spaceOf(column.type);
  const plane = orthonormal(2, space.dimensions(width), new Random(0, 'floor'));
  const atAngle = (angle: number) =>
    space.text(space.fit(turned([Math.cos(angle), Math.sin(angle)], plane), width));
  const alias = identifier(tableStep(search).through.alias);

  for (let scale = 1; floors.length > 0 && scale > 0.01; scale *= 0.8) {
    const text = `SELECT FROM (SELECT ${literal(atAngle(IN_SCOPE_ANGLES.to * scale))}::${column.sqlType} AS ${identifier(column.name)}) AS ${alias}
      WHERE ${floors.map((floor) => `(${floor.text})`).join(' AND ')}`;
    const { rowCount } = await database
      .inRolledBackTransaction(
        () => database.queryText({ text, ...bind(query, { vector: atAngle(0), scope: {} }) }),
        enter({ settings: innerSession.settings }, {}),
      )
      .catch(blame(query.source, 'seed the table yourself, with an sql corpus', null));
    if (rowCount > 0) return scale;
  }
  return 1;
}

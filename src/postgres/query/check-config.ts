// Config that only Postgres can judge. Each failure points at the key that is wrong.
import { didYouMean } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import { identifier } from '../../sql/index.js';
import { describePostgresError } from '../blame.js';
import { PostgresError } from '../protocol.js';
import type { Session } from '../session.js';
import type { BoundQuery } from './query.js';

export async function checkRole(
  database: Session,
  { name, role }: ProjectQuery,
  project: Project,
): Promise<void> {
  if (role === undefined) return;
  await database
    .inRolledBackTransaction(() => database.query(`SET LOCAL ROLE ${identifier(role)}`))
    .catch(
      blameConfig(
        project,
        ['queries', name, 'role'],
        'create the role in a migration or under schema.before, and grant it to the role that advisor connects as',
      ),
    );
}

export async function checkScopes(
  database: Session,
  { name, scopes, table }: BoundQuery,
  project: Project,
): Promise<void> {
  for (const { sql } of scopes) {
    const help =
      didYouMean(
        sql,
        table.columns.map((column) => column.name),
      ) ?? `a scope is a column of ${table.name}, or an expression over its row`;
    await database
      .query(`SELECT (${sql})::text FROM ${table.sqlName} LIMIT $1`, [0])
      .catch(blameConfig(project, ['queries', name, 'params'], help, `the scope ${sql} cannot be read: `));
  }
}

export async function checkValues(
  database: Session,
  { parameters }: BoundQuery,
  { name, placeholder }: ProjectQuery,
  project: Project,
): Promise<void> {
  for (const [index, parameter] of parameters.entries()) {
    if (parameter.kind !== 'value') continue;
    await database
      .queryText({ text: 'SELECT $1', types: [parameter.typeOid], values: [parameter.value] })
      .catch(
        blameConfig(
          project,
          ['queries', name, 'params', placeholder(index + 1).key],
          `give a value of type ${parameter.sqlType}`,
        ),
      );
  }
}

function blameConfig(
  project: Project,
  path: readonly string[],
  help: string,
  lead = '',
): (error: unknown) => never {
  return (error) => {
    throw error instanceof PostgresError
      ? project.configError(path, lead + describePostgresError(error), help)
      : error;
  };
}

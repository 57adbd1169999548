import { at, didYouMean, methodOfSetting, newestFeatureIn } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import { describePostgresError } from '../blame.js';
import { readScanSettings } from '../catalog/scan-settings.js';
import { PostgresError } from '../protocol.js';
import type { Schema } from '../schema/schema.js';
import type { Session } from '../session.js';
import { resolveLogin, storedSettingsInForce } from './login.js';
import type { QuerySetting, Scope } from './query.js';
import type { ScopeExpression } from './scopes.js';
import { setConfigSql, settingValue } from './session.js';

/** A query's settings, weakest first: production's, then those that migrations stored, then its own. */
export function collectSettings(
  query: ProjectQuery,
  project: Project,
  schema: Schema,
  scopeOf: (expression: string) => ScopeExpression,
): QuerySetting[] {
  const setting = (
    name: string,
    value: QuerySetting['value'],
    path: string[],
    mayBeCustom = true,
  ): QuerySetting => ({
    name: name.toLowerCase(),
    value,
    mayBeCustom,
    errorAt: (message, help) => project.configError(path, message, help),
  });
  return [
    ...Object.entries(project.plannerSettings).map(([name, value]) =>
      setting(name, value, ['postgres', 'settings', name], false),
    ),
    ...storedSettingsInForce(resolveLogin(query, project, schema), schema.storedSettings).map(
      ({ name, value }) => setting(name, value, ['schema']),
    ),
    ...Object.entries(query.settings).map(([name, value]) =>
      setting(name, typeof value === 'string' ? value : scopeOf(value.scope), [
        'queries',
        query.name,
        'settings',
        name,
      ]),
    ),
  ];
}

/**
 * Checks that Postgres knows and accepts each setting. Postgres itself takes any name with an unknown
 * prefix in silence. Returns the value of each, and the server's own for the scan settings that are left.
 */
export async function checkSettings(
  database: Session,
  settings: readonly QuerySetting[],
  scope: Scope,
): Promise<Map<string, string>> {
  const known = (await database.query<{ name: string }>('SELECT lower(name) AS name FROM pg_settings')).map(
    ({ name }) => name,
  );
  const values = await readScanSettings(database);

  await database.inRolledBackTransaction(async () => {
    for (const setting of settings) {
      const { name, mayBeCustom, errorAt } = setting;
      const meant = known.find((each) => methodOfSetting(each) && lastPart(each) === lastPart(name));
      const isCustom = mayBeCustom && !meant && !methodOfSetting(name) && /.\./.test(name);
      if (!known.includes(name) && !isCustom) {
        const needed = newestFeatureIn(name);
        const help =
          needed?.feature === name
            ? `it needs pgvector ${needed.pgvector} or later, so upgrade pgvector or leave it out`
            : (didYouMean(name, known) ?? (meant ? `did you mean ${meant}?` : 'check its spelling'));
        throw errorAt(`Postgres has no setting ${name}, so it would do nothing`, help);
      }
      try {
        const rows = await database.query<{ value: string }>(
          `SELECT ${setConfigSql(name, settingValue(setting, scope))} AS value`,
        );
        values.set(name, at(rows, 0).value);
      } catch (error) {
        if (!(error instanceof PostgresError)) throw error;
        throw errorAt(
          describePostgresError(error),
          error.fields.hint ?? 'give it a value that a session may set',
        );
      }
    }
  });
  return values;
}

function lastPart(name: string): string {
  return name.slice(name.lastIndexOf('.') + 1);
}

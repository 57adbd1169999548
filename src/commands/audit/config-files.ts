// Writes the config with which `advisor suggest` goes on from an audit. It holds no value that was read from the live
// database or its log, except numbers and flags.
import { Document } from 'yaml';
import { methodOfSetting } from '../../core/index.js';
import { isSubjectToRls } from '../../postgres/index.js';
import { isNumericType } from '../../sql/index.js';
import { URL_VARIABLE } from '../observed/connect.js';
import { LIVE_CORPUS, type OpenedSearch } from './statements/open.js';

/** The config's schema and its corpus are both the audited database. */
export const LIVE_SOURCES = {
  schema: { database: { urlEnv: URL_VARIABLE } },
  corpora: { [LIVE_CORPUS]: { kind: 'database', urlEnv: URL_VARIABLE } },
} as const;

/** Returns the text of each file by its name. With `showsNames`, every fixed value is written. */
export function draftConfigFiles(
  searches: readonly OpenedSearch[],
  showsNames: boolean,
): Record<string, string> {
  const queries = searches.map(
    (search) => [search.projectQuery.name, describeQuery(search, showsNames)] as const,
  );
  const document = new Document({ ...LIVE_SOURCES, queries: Object.fromEntries(queries) });
  document.commentBefore = ` Written by advisor audit. ${URL_VARIABLE} must hold the URL of the audited database.`;
  const statements = searches.map(
    ({ projectQuery: { name, source } }) => [`queries/${name}.sql`, `${source.text}\n`] as const,
  );
  return { 'advisor.yaml': document.toString({ lineWidth: 0 }), ...Object.fromEntries(statements) };
}

function describeQuery({ projectQuery, subject, found }: OpenedSearch, showsNames: boolean): object {
  const { name, role, login, prepared, settings, fallback } = projectQuery;
  const { parameters, access } = subject.query;
  // A text that is left out is inferred as a scope, or else asked for.
  const params = parameters.flatMap((parameter, index): [number, unknown][] => {
    if (parameter.kind === 'vector') return [[index + 1, 'vector']];
    if (parameter.kind === 'scope') return [[index + 1, { scope: parameter.scope.label }]];
    const isPlain = isNumericType(parameter.type) || parameter.type === 'bool';
    const mayShow = parameter.kind === 'value' && (showsNames || isPlain || parameter.value === null);
    return mayShow ? [[index + 1, { value: parameter.value }]] : [];
  });
  const shown = Object.entries(settings).filter(
    ([setting, value]) =>
      showsNames || typeof value !== 'string' || !setting.includes('.') || methodOfSetting(setting),
  );
  const isApplications = (each: string | undefined) =>
    each !== access.connectedAs || [found.user, found.role].includes(each);
  return {
    sql: `queries/${name}.sql`,
    params: Object.fromEntries(params),
    ...(role !== undefined &&
      (isApplications(role) || isSubjectToRls(access, subject.table.oid)) && { role }),
    ...(login !== role && isApplications(login) && { login }),
    ...(shown.length > 0 && { settings: Object.fromEntries(shown) }),
    ...(prepared && { prepared }),
    ...(fallback === 'exact' && { fallback }),
  };
}

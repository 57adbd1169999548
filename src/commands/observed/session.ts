// Chooses the role and the settings under which an observed statement is run, so that they are the application's.
import {
  AdvisorError,
  didYouMean,
  list,
  listChoices,
  METHOD_PATTERN,
  methodOfSetting,
  PROPOSED_METHOD,
  unique,
} from '../../core/index.js';
import {
  checkSettings,
  computedScanSettings,
  findStatementDependencies,
  ignorePostgresError,
  isSubjectToRls,
  visibleRowConditions,
  type BoundQuery,
  type Schema,
  type Session,
} from '../../postgres/index.js';
import type { ProjectQuery, QueryConfig } from '../../project/index.js';
import { identifier } from '../../sql/index.js';
import { guessSettings, UNKNOWN_SETTING } from '../init/guess-session.js';
import type { Assumptions } from './assumptions.js';
import type { ApplicationSearch } from './find.js';
import { showsLimit } from './limits.js';
import { mostCommon } from './values.js';

/** What the user says of the application's sessions. It overrides every other source. */
export interface SessionFlags {
  readonly role?: string;
  readonly set: Readonly<Record<string, string>>;
}

type Settings = QueryConfig['settings'];

/** Any other setting in a log is left out, since it may be one that lifts a timeout or the read-only mode. */
export const AFFECTS_SEARCH = new RegExp(
  `^(?:${METHOD_PATTERN}[.]\\w+|pg_trgm[.]\\w+|enable_\\w+|\\w+_cost|search_path|plan_cache_mode|work_mem|effective_cache_size)$`,
);

/** @throws AdvisorError if the role or a setting that the user gave cannot be used. */
export async function checkSessionFlags(
  session: Session,
  { role, set }: SessionFlags,
  { logins }: Schema,
): Promise<void> {
  const settings = Object.entries(set).map(([name, value]) => {
    const errorAt = (message: string, help: string) =>
      new AdvisorError(`--set ${name}: ${message}`, { help });
    if (!AFFECTS_SEARCH.test(name) && !name.includes('.')) {
      throw errorAt('this is not a setting of the planner or of the application', 'leave it out');
    }
    return { name, value, mayBeCustom: true, errorAt };
  });
  await checkSettings(session, settings, {});
  const roles = logins.map(({ name }) => name);
  if (role !== undefined && !roles.includes(role)) {
    const help = didYouMean(role, roles) ?? listChoices(roles, 'role');
    throw new AdvisorError(`--role: there is no role ${role}`, { help });
  }
}

async function canSwitchTo(session: Session, role: string): Promise<boolean> {
  const switching = session.inRolledBackTransaction(() =>
    session.query(`SET LOCAL ROLE ${identifier(role)}`),
  );
  return (await switching.catch(ignorePostgresError)) !== undefined;
}

/** The role that the application runs a statement as, if any source names it. */
export function applicationRole(
  { configured, role, user }: ApplicationSearch,
  flags: SessionFlags,
): string | undefined {
  return flags.role ?? configured?.role ?? role ?? (user && (configured?.login ?? user));
}

/** A role that advisor cannot switch to still gives its stored settings, and `checkSeesSameRows` must then agree. */
export async function chooseRoles(
  session: Session,
  { flags, schema, connectedAs }: { flags: SessionFlags; schema: Schema; connectedAs: string },
  found: ApplicationSearch,
  { doubts }: Assumptions,
): Promise<Pick<ProjectQuery, 'role' | 'login'>> {
  const login = found.configured?.login ?? found.user;
  const role = applicationRole(found, flags);
  if (role !== undefined) {
    return (await canSwitchTo(session, role)) ? { role, login } : { role: connectedAs, login: login ?? role };
  }
  const tuned = unique(
    schema.storedSettings.flatMap((each) => (methodOfSetting(each.name) && each.role) || []),
  );
  if (
    login === undefined &&
    tuned.length > 0 &&
    !tuned.includes(connectedAs) &&
    !Object.keys(flags.set).some(methodOfSetting)
  ) {
    const message = `advisor cannot tell which role sends it, and scan settings are stored for ${list(tuned)}`;
    doubts.push({ message, help: "name the application's role with --role", covers: 'index' });
  }
  return { login: login ?? connectedAs };
}

/** @throws AdvisorError if the application's role, which advisor cannot switch to, has other policies than advisor's own. */
export function checkSeesSameRows(
  { source, catalog, access, searchPath, setup }: BoundQuery,
  wanted: string,
): void {
  const { reads } = findStatementDependencies(source, { catalog, access, searchPath, role: wanted });
  const conditions = (table: number, role: string) => visibleRowConditions(access, table, role).join();
  const differing = reads.find(
    ({ table, reader }) =>
      !reader.ownerOf && conditions(table.oid, wanted) !== conditions(table.oid, setup.role ?? ''),
  );
  if (!differing) return;
  const message = `it runs as ${wanted}, to whom the policies of ${differing.table.name} show other rows than to ${access.connectedAs}`;
  throw new AdvisorError(message, { help: `connect as ${wanted}, or as a member of that role` });
}

/**
 * Decides how a search inside a function or view that runs as its owner is measured. It can be written out if advisor's
 * role sees the same rows as the owner, or can switch to it. Otherwise the statement can only be run as it is.
 */
export async function withReachableOwner(session: Session, bound: BoundQuery): Promise<BoundQuery> {
  const { innerSetup, setup, access, routines, whole, catalog, innerPath } = bound;
  const computed = computedScanSettings(bound);
  if (computed.length > 0) return { ...bound, unfollowed: `its function computes ${list(computed)}` };
  if (!routines.some(({ runsAsOwner }) => runsAsOwner)) return bound;
  const owner = innerSetup.role ?? access.connectedAs;
  const asConnected = { ...bound, innerSetup: { ...innerSetup, role: undefined } };
  const context = { catalog, access, searchPath: innerPath, role: owner };
  const { reads } = findStatementDependencies(whole?.script.source ?? bound.source, context);
  const isSubject = (role: string) => reads.some(({ table }) => isSubjectToRls(access, table.oid, role));
  if (!isSubject(owner) && !isSubject(access.connectedAs)) return asConnected;
  if (await canSwitchTo(session, owner)) return bound;
  return {
    ...bound,
    innerSetup: { ...innerSetup, role: setup.role },
    unfollowed: `its search runs as ${owner}`,
  };
}

/** The log reader keeps calls apart by the settings that affect a search, so any one call has those of all. */
export function loggedSettings({ samples }: ApplicationSearch): [string, string | undefined][] {
  return Object.entries(samples[0]?.settings ?? {}).filter(([name]) => AFFECTS_SEARCH.test(name));
}

export function describeVariant(found: ApplicationSearch): string {
  const names = loggedSettings(found).map(([name]) => name);
  const under = names.length > 0 ? ` after setting ${list(names)}` : '';
  return `This is the same statement as another, as ${found.role ?? found.user ?? 'the application'} runs it${under}.`;
}

/** Returns the settings that affect the search, from the weakest source to the strongest. */
export function chooseSearchSettings(
  found: ApplicationSearch,
  { set }: SessionFlags,
  assumptions: Assumptions,
): Settings {
  const { configured, seen } = found;
  const logged = loggedSettings(found);
  const known: Settings = {
    ...Object.fromEntries(logged.flatMap(([name, value]) => (value === undefined ? [] : [[name, value]]))),
    ...configured?.settings,
    ...Object.fromEntries(
      Object.entries(set).filter(([name]) => typeof configured?.settings[name] !== 'object'),
    ),
  };
  const isOpen = (name: string) => !(name in known);
  const hiddenInLog = logged
    .filter(([name, value]) => value === undefined && methodOfSetting(name))
    .map(([name]) => name);
  const hidden = unique([...hiddenInLog, ...(seen?.unknown ?? [])]).filter(isOpen);
  if (hidden.length > 0) {
    assumptions.doubts.push({
      message: `the application sets ${list(hidden)}, and the value for this statement cannot be seen`,
      help: `give it with ${hidden.map((name) => `--set ${name}=VALUE`).join(' ')}`,
      covers: 'index',
    });
  }
  const adopted = Object.entries(seen?.values ?? {}).filter(([name]) => isOpen(name));
  if (adopted.length > 0) {
    const values = list(adopted.map(([name, value]) => `${name} = ${value}`));
    assumptions.notes.push(
      `The application sets ${values}, and advisor assumed that it does so for this statement.`,
    );
  }
  const unsure = adopted.filter(([name]) => seen?.perSession.includes(name));
  if (unsure.length > 0) {
    assumptions.doubts.push({
      message: `some sessions set ${list(unsure.map(([name]) => name))}, and advisor cannot tell whether this statement runs in those`,
      help: `if it does, give ${unsure.map(([name, value]) => `--set ${name}=${value}`).join(' ')}`,
      covers: 'passes',
    });
  }
  for (const name of (seen?.occasional ?? []).filter(isOpen)) {
    assumptions.notes.push(
      `The application sets ${name} at times. If it does so for this statement, give it with --set.`,
    );
  }
  return { ...Object.fromEntries(adopted), ...known };
}

/**
 * Returns the settings that the statement's filters and policies read, such as the tenant's.
 *
 * @throws AdvisorError if one is needed, and nothing shows its value.
 */
export function chooseFilterSettings(
  found: ApplicationSearch,
  bound: BoundQuery,
  { set }: SessionFlags,
  assumptions: Assumptions,
): Settings {
  const { samples, seen } = found;
  const { search, catalog, innerPath, access, table, innerSetup } = bound;
  const underPolicies = access.security.some(
    ({ exempt }) => !exempt.includes(innerSetup.role ?? access.connectedAs),
  );
  const guesses = Object.entries(guessSettings({ search, catalog, searchPath: innerPath }, underPolicies));
  const settings: Settings = {};
  for (const [name, { value }] of guesses) {
    const shown = set[name] ?? mostCommon(samples.flatMap((call) => call.settings[name] ?? []));
    const stored = bound.setup.settings.find((each) => each.name === name)?.value;
    if (typeof value !== 'string') settings[name] = value;
    else if (shown !== undefined || (value !== UNKNOWN_SETTING && stored === undefined)) {
      settings[name] = shown ?? value;
    } else if (stored === undefined) {
      const message = `the filters on ${table.name} read ${name}, and advisor cannot tell its value`;
      throw new AdvisorError(message, { help: `give it with --set ${name}=VALUE` });
    }
  }
  const setConfigs = Object.keys(set).some((name) => AFFECTS_SEARCH.test(name)) ? 0 : (seen?.setConfigs ?? 0);
  if (setConfigs === 0) return settings;
  const doubt = {
    message: 'the application calls set_config, and pg_stat_statements hides which setting that is for',
    help: `give the scan settings that it uses, such as --set ${PROPOSED_METHOD.width.setting}=40, or give --log`,
  };
  if (guesses.length === 0 && !catalog.tables.some(({ policies }) => policies.length > 0)) {
    // If no filter or policy reads a setting, there is little else that set_config could be for.
    if (Object.keys(set).length === 0) assumptions.doubts.push({ ...doubt, covers: 'index' });
  } else if (setConfigs > guesses.length && showsLimit(found)) {
    // It makes more settings than the filters read, and its results are full, so one of them may be a scan's.
    assumptions.doubts.push({ ...doubt, covers: 'failures' });
  } else {
    assumptions.notes.push(
      'The application calls set_config, and advisor assumed that those calls change no pgvector setting. If they do, give it with --set.',
    );
  }
  return settings;
}

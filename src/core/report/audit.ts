// The report of `advisor audit`. Releases only ever add fields.
// `npm run schema` writes audit.schema.json from `AuditReport`, with these comments as its descriptions.

import type { ApplicationChange, CommandReport } from './commands.js';
import type { Change, Finding } from './common.js';
import type { Report, ScoreRange, TruthKind } from './evaluate.js';

export interface AuditReport extends CommandReport<'audit'> {
  readonly id: string;
  readonly createdAt: string;
  /**
   * `unhealthy` means that a scope fails, or with a baseline that one is worse. `incomplete` means that none does, but
   * that no statement was found, or that a statement or a scope could not be judged.
   */
  readonly outcome: 'healthy' | 'unhealthy' | 'incomplete';
  readonly evidence: 'production';
  /** The rows of the largest table that is searched. */
  readonly judgedRows: number;
  readonly server: AuditedServer;
  readonly bars: Report['bars'];
  /** The statements, with the most called first. */
  readonly statements: readonly AuditedStatement[];
  /** Every scope of every statement, with the worst first. */
  readonly scopes: readonly AuditedScope[];
  /** The changes that were tried in place. It is empty if no scope fails. */
  readonly candidates: readonly AuditedCandidate[];
  readonly recommendation: AuditRecommendation;
  /** The database's vector indexes. */
  readonly indexes: readonly AuditedIndex[];
  readonly findings: readonly Finding[];
  /** The assumptions and omissions that concern the whole audit. Each statement has its own too. */
  readonly caveats: readonly string[];
  /** What changed since the report that `--baseline` names. */
  readonly comparison?: AuditComparison;
  /** `postgresMs` is the time spent waiting for Postgres. The rest of `wallMs` is mostly pauses. */
  readonly timings: { readonly budgetMs: number; readonly wallMs: number; readonly postgresMs: number };
  /** Identifies the key that the stand-ins were made with. It is absent if the values are shown as they are. */
  readonly maskKeyId?: string;
}

export interface AuditedServer {
  readonly postgres: string;
  readonly pgvector: string;
  /** The quoted name of the schema in which pgvector is installed. */
  readonly vectorSchema: string;
  /** The role that advisor logged in as. */
  readonly role: string;
  readonly isStandby: boolean;
}

export interface AuditedStatement {
  readonly name: string;
  readonly sql: string;
  readonly source: 'config' | 'log' | 'pg_stat_statements';
  /** Null for a statement of the config. */
  readonly calls: number | null;
  /** What was assumed, such as a value that pg_stat_statements hides. */
  readonly assumptions: readonly string[];
  /** Why the statement could not be measured, or why its verdicts are in doubt, and what would settle that. */
  readonly problem?: { readonly message: string; readonly help: string };
  /** The fields from here on are absent if the statement could not be measured. */
  readonly table?: string;
  readonly truth?: TruthKind;
  /** The role that it was run as. */
  readonly role?: string;
  /** The settings of its vector indexes' scans that were in force. */
  readonly settings?: Readonly<Record<string, string>>;
}

/** One scope of one statement. Each figure is that of its worst kind of probe, and is null if it was not probed. */
export interface AuditedScope {
  /** The name of the statement. */
  readonly query: string;
  /** The value of each scope column. It is empty for a statement without a scope. */
  readonly scope: Readonly<Record<string, string | null>>;
  readonly rows: number;
  /** Whether Postgres searches the scope through a vector index, or sorts it exactly. Null if that is not known. */
  readonly plan: 'index' | 'exact' | null;
  readonly probes: number;
  readonly recall: number | null;
  readonly fill: number | null;
  /** The mean rows that a search returned, and the mean that it should have. */
  readonly returnedRows: number | null;
  readonly trueRows: number | null;
  readonly verdict: AuditVerdict;
  /** The figures of each kind of probe. */
  readonly kinds: readonly ProbeKindScores[];
  /** Why a failing scope misses its bar. */
  readonly cause?: AuditCause;
}

export type AuditVerdict = 'pass' | 'fail' | 'unproven';

/**
 * Where a probe's query vector came from. A `logged` one was sent by the application for this scope. A `near` one was
 * made from a row of the scope, and a `far` one from anywhere in the table, or was logged for another scope.
 */
export type AuditProbeKind = 'logged' | 'near' | 'far';

export interface ProbeKindScores {
  readonly kind: AuditProbeKind;
  readonly probes: number;
  /** Each mean, with the range in which the mean of all such searches lies. */
  readonly recall: ScoreRange & { readonly mean: number };
  readonly fill: ScoreRange & { readonly mean: number };
}

/**
 * `filter`: the filter discards the scan's rows. `dead-rows`: deleted rows take their places. `scan-too-short`: the scan
 * is shorter than the LIMIT. `budget`: an iterative scan stops at its limit. `statement`: the result is short even as an
 * exact search, or is filtered after a LIMIT. `inexact`: enough rows come back, but not the nearest.
 */
export type AuditCause = 'filter' | 'dead-rows' | 'scan-too-short' | 'budget' | 'statement' | 'inexact';

/** A change that needs no index build, tried on the statements that fail. */
export interface AuditedCandidate {
  readonly name: string;
  readonly changes: readonly Change[];
  readonly settings: Readonly<Record<string, string>>;
  /** Whether a short result is followed by an exact search. */
  readonly fallback: boolean;
  readonly verdict: AuditVerdict;
  readonly reason: string;
  /** Recall and fill are those of the worst scope. */
  readonly recall: number;
  readonly fill: number;
  /** The mean work of a search, which is about its microseconds on a fast server, and its mean time here. Null if it failed early. */
  readonly work: number | null;
  readonly meanMs: number | null;
  /** How many scopes it was seen to hold for. */
  readonly scopesPassed: number;
}

export interface AuditRecommendation {
  /** The candidate's name. `baseline` means that nothing should change, and null that no fix was found. */
  readonly candidate: string | null;
  readonly changes: readonly Change[];
  /** The settings that change. */
  readonly settings: Readonly<Record<string, string>>;
  readonly fallback: boolean;
  /** Whether it was seen to hold for every scope of every statement that it changes. */
  readonly proven: boolean;
  readonly reason: string;
  /** All of the change, as the application would make it. */
  readonly application: readonly ApplicationChange[];
  /** The settings that a migration could store instead, which `advisor generate` writes. */
  readonly stored: readonly StoredSettingChange[];
  /** Set if a new index is likely to do much better. `command` is set once the config for it has been written. */
  readonly index?: { readonly reason: string; readonly command?: string };
}

/** A change to a setting that is stored with ALTER DATABASE or ALTER ROLE. */
export interface StoredSettingChange {
  readonly name: string;
  readonly holder: SettingHolder;
  readonly from: StoredValues;
  readonly to: StoredValues;
}

/** What a setting is stored for. `role-or-database` means the role if it can log in, and otherwise the database. */
export type SettingHolder =
  /** `logins` and `impersonated` are the roles that must see the value, so none of them may have its own. */
  | {
      readonly kind: 'database';
      readonly logins: readonly string[];
      readonly impersonated: readonly string[];
    }
  /** The role that runs the migration. */
  | { readonly kind: 'login' }
  /** A `server-wide` value is stored without IN DATABASE, because PostgREST applies only such values of a role. */
  | { readonly kind: 'role' | 'role-or-database' | 'server-wide'; readonly role: string };

/** A setting's stored value for the role and for the database. Null means that none is stored. */
export interface StoredValues {
  readonly role: string | null;
  readonly database: string | null;
}

export interface AuditedIndex {
  readonly index: string;
  readonly table: string;
  readonly method: string;
  readonly bytes: number;
  readonly valid: boolean;
  /** How often this server had scanned it before the audit, since its statistics were reset. */
  readonly scans: number;
}

export interface AuditComparison {
  /** The earlier report. */
  readonly id: string;
  readonly createdAt: string;
  /** The scopes that fail now and are new, or did clearly better then. */
  readonly worse: readonly WorseScope[];
  /** How many scopes fail as they did then, and how many failed then and pass now. */
  readonly stillFailing: number;
  readonly mended: number;
}

export interface WorseScope extends Pick<AuditedScope, 'query' | 'scope' | 'plan' | 'recall' | 'fill'> {
  /** Null for a scope or a statement that the earlier report does not have. */
  readonly before: Pick<AuditedScope, 'plan' | 'recall' | 'fill' | 'verdict'> | null;
}

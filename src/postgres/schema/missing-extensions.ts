// A schema may install extensions that the sandbox does not have, such as pgmq. Those are skipped, and so are the
// statements that then fail. If a skipped statement could affect a search, the schema is refused instead.
import type { Node } from 'libpg-query';
import { count, list, VECTOR_TYPES, type AdvisorError } from '../../core/index.js';
import { errorAt, findNodes, namesOf, nodeKind, tokenize, type Source } from '../../sql/index.js';
import { USER_SCHEMA } from '../catalog/tables.js';
import { describePostgresError, helpForMessage, ignorePostgresError } from '../errors.js';
import { PostgresError } from '../protocol.js';
import type { Database } from '../sandbox/database.js';

/** Every search needs pgvector, and Citus changes a table's plans in ways that a dump does not show. */
const NEVER_SKIPPED = ['vector', 'citus'];
/** The SQLSTATEs for an undefined schema, table, function, and other object such as a type. */
const UNDEFINED_OBJECT_CODES = ['3F000', '42P01', '42883', '42704'];

/** Skipping these statements cannot silently change a search: it either runs the same or fails. */
const SAFE_TO_SKIP =
  /^(Comment|Grant|AlterDefaultPrivileges|AlterOwner|AlterExtension|AlterExtensionContents|CreateTrig|CreateEventTrig|AlterEventTrig|CreatePublication|AlterPublication|CreateFdw|CreateForeignServer|CreateUserMapping|ImportForeignSchema|Copy)Stmt$/;

/** A DO block may compute the names of the tables that it changes, so one with any of these words is never skipped. */
const RISKY_IN_A_BLOCK = ['alter', 'drop', 'index', 'policy', 'replace'];

const AVAILABLE_EXTENSIONS = 'SELECT name FROM pg_catalog.pg_available_extensions';
const VECTOR_COLUMNS = `
  SELECT c.relname AS table, a.attname AS column
  FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_type t ON t.oid = a.atttypid
  WHERE c.relkind IN ('r', 'p', 'm') AND NOT a.attisdropped AND t.typname = ANY ($1)`;
const OBJECTS_NAMED = `
  SELECT FROM (SELECT proname, pronamespace FROM pg_proc UNION ALL SELECT relname, relnamespace FROM pg_class) AS o (name, namespace)
  JOIN pg_namespace n ON n.oid = o.namespace WHERE ${USER_SCHEMA} AND o.name = $1 AND n.nspname = coalesce($2, n.nspname)`;

interface SkippedStatement {
  readonly source: Source;
  readonly node: Node;
  readonly error: PostgresError;
}

export class MissingExtensions {
  private readonly names = new Set<string>();
  private readonly statements: SkippedStatement[] = [];

  private constructor(
    private readonly database: Database,
    private readonly available: ReadonlySet<string>,
  ) {}

  static async read(database: Database): Promise<MissingExtensions> {
    const rows = await database.query<{ name: string }>(AVAILABLE_EXTENSIONS);
    return new MissingExtensions(database, new Set([...rows.map(({ name }) => name), ...NEVER_SKIPPED]));
  }

  /**
   * Whether a statement is about an extension that the sandbox does not have. If so, this notes the extension as
   * missing.
   */
  skips(node: Node): boolean {
    const named = extensionsNamedIn(node);
    if (named.length === 0 || named.some((name) => this.available.has(name))) return false;
    if (!('DropStmt' in node)) for (const name of named) this.names.add(name);
    return true;
  }

  /**
   * Runs a statement. If it fails for lack of an object that a missing extension may provide, skips it and
   * returns undefined.
   */
  async runOrSkip<T>(source: Source, node: Node, run: () => Promise<T>): Promise<T | undefined> {
    if (this.names.size === 0 || 'TransactionStmt' in node || 'VariableSetStmt' in node) return run();
    const { database } = this;
    // SAVEPOINT fails outside a transaction, where a failed statement does no harm to later ones.
    const inTransaction =
      (await database.query('SAVEPOINT advisor_attempt').catch(ignorePostgresError)) !== undefined;
    try {
      const result = await run();
      if (inTransaction) await database.query('RELEASE advisor_attempt');
      return result;
    } catch (error) {
      if (!(error instanceof PostgresError) || !UNDEFINED_OBJECT_CODES.includes(error.code ?? '')) {
        throw error;
      }
      if (helpForMessage(error.message) !== undefined) throw error;
      if (inTransaction) await database.query('ROLLBACK TO advisor_attempt; RELEASE advisor_attempt');
      const statement = { source, node, error };
      if (await this.changesWhatExists(statement)) throw this.refusal(statement);
      this.statements.push(statement);
      await this.refuseIfSearchAffected([statement]);
      return undefined;
    }
  }

  /**
   * Refuses the schema if a skipped statement names a vector type or a table with a vector column. Call it again
   * once the schema is complete, since a table may get its vector column later.
   */
  async refuseIfSearchAffected(statements: readonly SkippedStatement[] = this.statements): Promise<void> {
    if (statements.length === 0) return;
    const columns = await this.database.query<Record<'table' | 'column', string>>(VECTOR_COLUMNS, [
      VECTOR_TYPES,
    ]);
    const needed = statements.find(({ source, node }) => {
      if (SAFE_TO_SKIP.test(nodeKind(node)) || isDefinition(node)) return false;
      // An index matters only if it is on a vector column. On others, it serves just the missing extension's operators.
      const watched = columns.map(({ table, column }) => ('IndexStmt' in node ? column : table));
      const words = wordsIn(source, node);
      const risky = 'DoStmt' in node ? RISKY_IN_A_BLOCK : [];
      return [...watched, ...VECTOR_TYPES, ...risky].some((name) => words.has(name.toLowerCase()));
    });
    if (needed) throw this.refusal(needed);
  }

  get caveats(): string[] {
    if (this.names.size === 0) return [];
    const { length } = this.statements;
    const dependents = length > 0 ? `, along with ${count(length, 'statement')} that then failed` : '';
    return [
      `The schema's extensions that the sandbox does not have were left out${dependents}: ${list([...this.names])}.`,
    ];
  }

  /**
   * Whether skipping a statement could silently leave an old function, view or policy in place, or other work
   * undone.
   */
  private async changesWhatExists({ node, error }: SkippedStatement): Promise<boolean> {
    // If the error has no position, it arose inside a function, which may have had other work to do.
    if ('SelectStmt' in node || 'CallStmt' in node) return error.fields.position === undefined;
    if ('DropStmt' in node) return (node.DropStmt.objects ?? []).length > 1;
    const [name, schema] = changedObject(node).reverse();
    return (
      name !== undefined && (await this.database.query(OBJECTS_NAMED, [name, schema ?? null])).length > 0
    );
  }

  private refusal({ source, error }: SkippedStatement): AdvisorError {
    const names = list([...this.names]);
    const message = `${describePostgresError(error)}: the sandbox does not have ${names}, and a search may depend on this statement`;
    return errorAt(source, 0, message, `use --server or --pg-bin with a Postgres that has ${names}`);
  }
}

export function extensionsNamedIn(node: Node): string[] {
  if ('CreateExtensionStmt' in node) return [node.CreateExtensionStmt.extname ?? ''];
  if ('AlterExtensionStmt' in node) return [node.AlterExtensionStmt.extname ?? ''];
  const isAboutOne =
    ('CommentStmt' in node && node.CommentStmt.objtype === 'OBJECT_EXTENSION') ||
    ('DropStmt' in node && node.DropStmt.removeType === 'OBJECT_EXTENSION');
  return isAboutOne ? findNodes(node, 'String').map(({ sval = '' }) => sval) : [];
}

function isDefinition(node: Node): boolean {
  return 'CreateFunctionStmt' in node || 'ViewStmt' in node;
}

/**
 * Returns the qualified name of the function or view that a statement replaces, or of the table whose policy
 * it sets.
 */
function changedObject(node: Node): string[] {
  if ('CreateFunctionStmt' in node) {
    return node.CreateFunctionStmt.replace ? namesOf(node.CreateFunctionStmt.funcname) : [];
  }
  const relation =
    ('ViewStmt' in node && node.ViewStmt.view) ||
    ('CreatePolicyStmt' in node && node.CreatePolicyStmt.table) ||
    ('AlterPolicyStmt' in node && node.AlterPolicyStmt.table) ||
    {};
  return [relation.schemaname ?? [], relation.relname ?? []].flat();
}

/**
 * Returns the words of a statement, including a name in a string, as in create_hypertable('docs'), and a DO
 * block's code.
 */
function wordsIn(source: Source, node: Node): Set<string> {
  const words = tokenize(source).tokens.flatMap(({ text }) => {
    if ('DoStmt' in node) return text.split(/[^\p{L}\p{N}_]+/u);
    const name = text.replace(/['"]/g, '');
    return [name, /^\S+\.(\S+)$/.exec(name)?.[1] ?? name];
  });
  return new Set(words.map((word) => word.toLowerCase()));
}

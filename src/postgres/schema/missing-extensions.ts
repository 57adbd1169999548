// A schema may install extensions that only its host has, such as pgmq. The sandbox goes without them,
// and without the statements that then fail, unless one of those may bear on a search.
import type { Node } from 'libpg-query';
import { count, list, VECTOR_TYPES, type AdvisorError } from '../../core/index.js';
import { errorAt, findNodes, namesOf, tokenize, type Source } from '../../sql/index.js';
import { describePostgresError, helpForMessage } from '../blame.js';
import { USER_SCHEMA } from '../catalog/tables.js';
import { PostgresError } from '../protocol.js';
import type { Database } from '../sandbox/database.js';

/** Every search needs pgvector. Citus changes the plans of tables in a way that a dump does not show. */
const NEVER_LEFT_OUT = ['vector', 'citus'];
/** A schema, a table, a function, or any other object such as a type does not exist. */
const UNDEFINED = ['3F000', '42P01', '42883', '42704'];

/** Without what these make, a search either runs the same or fails. */
const HARMLESS =
  /^(Comment|Grant|AlterDefaultPrivileges|AlterOwner|AlterExtension|AlterExtensionContents|CreateTrig|CreateEventTrig|AlterEventTrig|CreatePublication|AlterPublication|CreateFdw|CreateForeignServer|CreateUserMapping|ImportForeignSchema|Copy)Stmt$/;

/** A block is left out whole, and may work out the names of the tables that it changes. */
const RISKY_IN_A_BLOCK = ['alter', 'drop', 'index', 'policy', 'replace'];

const VECTOR_COLUMNS = `
  SELECT c.relname AS table, a.attname AS column
  FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_type t ON t.oid = a.atttypid
  WHERE c.relkind IN ('r', 'p', 'm') AND NOT a.attisdropped AND t.typname = ANY ($1)`;
const EXISTING = `
  SELECT FROM (SELECT proname, pronamespace FROM pg_proc UNION ALL SELECT relname, relnamespace FROM pg_class) AS o (name, namespace)
  JOIN pg_namespace n ON n.oid = o.namespace WHERE ${USER_SCHEMA} AND o.name = $1 AND n.nspname = coalesce($2, n.nspname)`;

interface LeftOut {
  readonly source: Source;
  readonly node: Node;
  readonly error: PostgresError;
}

export class MissingExtensions {
  private readonly names = new Set<string>();
  private readonly statements: LeftOut[] = [];

  private constructor(
    private readonly database: Database,
    private readonly available: ReadonlySet<string>,
  ) {}

  static async read(database: Database): Promise<MissingExtensions> {
    const rows = await database.query<{ name: string }>(
      'SELECT name FROM pg_catalog.pg_available_extensions',
    );
    return new MissingExtensions(database, new Set([...rows.map(({ name }) => name), ...NEVER_LEFT_OUT]));
  }

  /** Whether a statement creates, alters or describes an extension that the sandbox does not have. */
  leavesOut(node: Node): boolean {
    const named = extensionsNamedIn(node);
    if (named.length === 0 || named.some((name) => this.available.has(name))) return false;
    if (!('DropStmt' in node)) for (const name of named) this.names.add(name);
    return true;
  }

  /** Runs a statement. Undefined if it was left out, because it needs something that a missing extension would have made. */
  async attempt<T>(source: Source, node: Node, run: () => Promise<T>): Promise<T | undefined> {
    if (this.names.size === 0 || 'TransactionStmt' in node || 'VariableSetStmt' in node) return run();
    const { database } = this;
    const inTransaction = await database.query('SAVEPOINT advisor_attempt').then(
      () => true,
      (error: unknown) => (error instanceof PostgresError ? false : Promise.reject(error as Error)),
    );
    try {
      const result = await run();
      if (inTransaction) await database.query('RELEASE advisor_attempt');
      return result;
    } catch (error) {
      if (!(error instanceof PostgresError) || !UNDEFINED.includes(error.code ?? '')) throw error;
      if (helpForMessage(error.message) !== undefined) throw error;
      if (inTransaction) await database.query('ROLLBACK TO advisor_attempt; RELEASE advisor_attempt');
      const statement = { source, node, error };
      if (await this.changesWhatExists(statement)) throw this.refusal(statement);
      this.statements.push(statement);
      await this.refuseIfSearched([statement]);
      return undefined;
    }
  }

  /** Call it once the schema is whole, since a table may get its vector column after a statement was left out. */
  async refuseIfSearched(statements: readonly LeftOut[] = this.statements): Promise<void> {
    if (statements.length === 0) return;
    const columns = await this.database.query<Record<'table' | 'column', string>>(VECTOR_COLUMNS, [
      VECTOR_TYPES,
    ]);
    const needed = statements.find(({ source, node }) => {
      if (Object.keys(node).some((kind) => HARMLESS.test(kind)) || isDefinition(node)) return false;
      // An index on other columns, of a method that Postgres lacks, serves only that extension's operators.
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

  /** Whether a search could silently get an older definition or other rows, or miss a part of the statement's work. */
  private async changesWhatExists({ node, error }: LeftOut): Promise<boolean> {
    // A position shows that the statement itself names what is missing, and not a function that it calls.
    if ('SelectStmt' in node || 'CallStmt' in node) return error.fields.position === undefined;
    if ('DropStmt' in node) return (node.DropStmt.objects ?? []).length > 1;
    const [name, schema] = changedObject(node).reverse();
    return name !== undefined && (await this.database.query(EXISTING, [name, schema ?? null])).length > 0;
  }

  private refusal({ source, error }: LeftOut): AdvisorError {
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

/** The qualified name of the function or view that a statement replaces, or of the table whose policy it sets. */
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

/** The names in a statement. A string counts if it is one name, as in create_hypertable('docs'), or a DO block's code. */
function wordsIn(source: Source, node: Node): Set<string> {
  const words = tokenize(source).tokens.flatMap(({ text }) => {
    if ('DoStmt' in node) return text.split(/[^\p{L}\p{N}_]+/u);
    const name = text.replace(/['"]/g, '');
    return [name, /^\S+\.(\S+)$/.exec(name)?.[1] ?? name];
  });
  return new Set(words.map((word) => word.toLowerCase()));
}

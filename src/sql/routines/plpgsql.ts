// Reads the body of a PL/pgSQL function as instructions, with Postgres's own parser from libpg-query.
//
// That parser runs without a catalog, and reports lines but no columns. So it is given a simplified copy of
// the body, with one token on each line, and the SQL of each instruction is then cut from the original.
import { parsePlPgSQLSync } from 'libpg-query';
import { at, messageOf } from '../../core/index.js';
import type { Routine } from '../catalog.js';
import { precedesName, spanOf, tokenText } from '../syntax/extents.js';
import { tokenize, type Token } from '../syntax/parse.js';
import { editSource, errorAt, firstSpanFrom, type Edit, type Source } from '../syntax/source.js';
import { identifier, literal } from '../terms/print.js';
import { USE_A_SQL_FILE } from './inline.js';
import {
  assignedNames,
  isAssignment,
  isWord,
  readSettingChanges,
  sliceTokens,
  unquoteName,
  type Assignment,
  type ConditionalBody,
  type Instruction,
  type RowQuery,
} from './instructions.js';
import { findInto, TargetReader } from './targets.js';

/** The library has no types for its PL/pgSQL tree, so these describe the parts that are read here. */
type TreeStatement = Record<string, TreeFields>;

interface TreeFields {
  /** Statements that the parser adds itself, such as a final RETURN, have no line. */
  readonly lineno?: number;
  readonly body?: TreeStatement[];
  readonly then_body?: TreeStatement[];
  readonly elsif_list?: TreeStatement[];
  readonly else_body?: TreeStatement[];
  readonly case_when_list?: TreeStatement[];
  readonly stmts?: TreeStatement[];
  readonly else_stmts?: TreeStatement[];
  readonly cond?: TreeExpression;
  readonly expr?: TreeExpression;
  /** The subject of `CASE subject WHEN`. */
  readonly t_expr?: TreeExpression;
  readonly query?: TreeExpression;
  readonly dynquery?: TreeExpression;
  readonly params?: TreeExpression[];
  /** This is set if the statement has an INTO with variables. */
  readonly target?: unknown;
  readonly strict?: boolean;
  readonly label?: string;
  readonly exceptions?: { readonly PLpgSQL_exception_block: { readonly exc_list: TreeStatement[] } };
  /** The statements of one exception handler. */
  readonly action?: TreeStatement[];
}

interface TreeExpression {
  readonly PLpgSQL_expr: { readonly query: string };
}

interface Tree {
  readonly plpgsql_funcs: { readonly PLpgSQL_function: { readonly action: TreeStatement } }[];
}

export interface PlpgsqlDeclaration {
  /** All of its tokens, up to the semicolon. */
  readonly tokens: readonly Token[];
  /** The type, with its COLLATE clause if it has one. */
  readonly type: readonly Token[];
  readonly value?: readonly Token[];
  /** The offset of the BEGIN of its block. */
  readonly blockStart: number;
}

/** In the copy, this variable stands for dotted names. */
const DOTTED_NAME = 'advisor_dotted_name';
const WORD = /^(?:[a-z_\x80-\uffff][\w$\x80-\uffff]*|".*")$/is;
/** This stands for a condition that only running the function could decide. */
const UNDECIDED: Source = { file: '', text: 'FOUND' };

export function readPlpgsql(body: Source, routine: Routine, outProcedures: readonly string[]): Instruction[] {
  const all = tokenize(body).tokens;
  // Options such as `#variable_conflict` come before the outermost block, and do not affect parsing.
  const tokens = all.slice(all.findIndex((token) => isWord(token, '<<', 'declare', 'begin')));
  const declarations = findDeclarations(tokens);
  const words = simplifyTokens(tokens, declarations);
  let tree: Tree;
  try {
    tree = parsePlPgSQLSync(functionDefinition(words, routine)) as Tree;
  } catch (error) {
    const cause = `${routine.name} cannot be followed: ${messageOf(error).replace(/\s+/g, ' ').slice(0, 200)}`;
    throw errorAt(body, 0, cause, USE_A_SQL_FILE);
  }
  const { action } = at(tree.plpgsql_funcs, 0).PLpgSQL_function;
  const targets = new TargetReader(tokens, declarations, routine, outProcedures);
  return new TreeReader(body, tokens, words, declarations, targets).readAll([action]);
}

/** Turns the parser's tree into instructions. Here a line is an index into `lines`, and so counts from 0. */
class TreeReader {
  /** Each line of the copy, with the span that its token has in the body. A string can fill several lines. */
  private readonly lines: readonly Edit[];

  constructor(
    private readonly body: Source,
    private readonly tokens: readonly Token[],
    words: readonly Edit[],
    private readonly declarations: readonly PlpgsqlDeclaration[],
    private readonly targets: TargetReader,
  ) {
    this.lines = words.flatMap((word) => word.text.split('\n').map((text) => ({ ...word, text })));
  }

  readAll(statements: readonly TreeStatement[] = []): Instruction[] {
    return statements.flatMap(Object.entries<TreeFields>).flatMap(([kind, fields]) => {
      if (fields.lineno === undefined) return this.readAll(fields.body);
      return this.read(kind.replace('PLpgSQL_stmt_', ''), fields, fields.lineno - 1);
    });
  }

  private read(kind: string, fields: TreeFields, line: number): Instruction[] {
    const { body } = this;
    switch (kind) {
      case 'block':
        return this.readBlock(fields, line);
      case 'if':
      case 'case':
        return [{ kind: 'if', branches: this.readBranches(fields) }];
      case 'loop':
      case 'while':
      case 'foreach_a':
      case 'fori':
      case 'forc':
      case 'fors':
      case 'dynfors': {
        const query = fields.query && this.readQuery(line, fields.query, kind === 'dynfors', fields.params);
        // A loop may also run over the rows of a statement such as UPDATE ... RETURNING, which is no search.
        const isSelect = query && (query.using ?? /^(select\b|with\b|\()/i.test(query.sql.text));
        const targets = this.targets
          .assignedBy(kind, this.statementTokens(line), false)
          .map(({ name }) => name);
        const loop = { targets, query: isSelect ? query : undefined, body: this.readAll(fields.body) };
        // A target also changes under its other names.
        return [{ kind: 'loop', ...loop }, ...this.targets.otherNames(targets).map(forget)];
      }
      case 'return_query': {
        const query = fields.dynquery ?? fields.query;
        return query
          ? [{ kind: 'query', query: this.readQuery(line, query, !fields.query, fields.params) }]
          : [];
      }
      case 'return':
      case 'return_next': {
        const tokens = this.statementTokens(line).slice(kind === 'return' ? 1 : 2);
        const value = tokens.length > 0 ? sliceTokens(body, tokens) : undefined;
        return [{ kind: kind === 'return' ? 'return' : 'next', value }];
      }
      default: {
        const tokens = this.statementTokens(line);
        const assigned = this.targets.assignedBy(kind, tokens, fields.target !== undefined);
        const value = readAssignedValue(kind, body, tokens, fields);
        return [
          ...(kind === 'assign' && value ? [] : readSettingChanges(body, tokens)),
          ...assigned.map((each) => ({ ...each, ...value })),
          ...this.targets.otherNames(assigned.map(({ name }) => name)).map(forget),
        ];
      }
    }
  }

  /** Exception handlers are not followed, but the variables that they set are unknown after the block. */
  private readBlock({ body, label, exceptions }: TreeFields, line: number): Instruction[] {
    const declarations = this.declarations.filter(
      ({ blockStart }) => blockStart === at(this.lines, line).start,
    );
    const declared = declarations.map((each) => readDeclaration(this.body, each));
    const instructions = this.readAll(body);
    const handlers = exceptions?.PLpgSQL_exception_block.exc_list.flatMap(Object.values<TreeFields>) ?? [];
    const mayExitEarly = this.tokens.some(
      (token, index) => isWord(token, 'exit') && unquoteName(this.tokens[index + 1]) === label,
    );
    const unknown = [
      ...assignedNames(this.readAll(handlers.flatMap(({ action = [] }) => action))),
      ...assignedNames(mayExitEarly ? instructions : []),
      // After the block, the name of a variable that hid another one means that other one again.
      ...declared.map(({ name }) => name).filter((name) => this.targets.isDeclaredTwice(name)),
    ];
    return [...declared, ...instructions, ...unknown.map(forget)];
  }

  private readBranches(fields: TreeFields): ConditionalBody[] {
    const clauses = (fields.elsif_list ?? fields.case_when_list ?? []).flatMap(Object.values<TreeFields>);
    const first = fields.cond ? [{ ...fields, stmts: fields.then_body }] : [];
    const branches = [...first, ...clauses].map(({ lineno = 0, cond, expr, stmts }): ConditionalBody => {
      const test = cond ?? expr;
      // `CASE subject WHEN` lists values and not conditions, and is never decided.
      const condition = test && !fields.t_expr ? this.locate(test, lineno).source : UNDECIDED;
      return { condition, body: this.readAll(stmts) };
    });
    const otherwise = fields.else_body ?? fields.else_stmts;
    if (!otherwise) return branches;
    return [...branches, { condition: fields.t_expr && UNDECIDED, body: this.readAll(otherwise) }];
  }

  private readQuery(
    line: number,
    query: TreeExpression,
    isDynamic: boolean,
    params: TreeExpression[] = [],
  ): RowQuery {
    if (!isDynamic) return { sql: this.locate(query, line).source };
    let keywordLine = this.lines.findIndex((each, index) => index >= line && isWord(each, 'execute'));
    const sources = [query, ...params].map((expression) => {
      // EXECUTE, USING or a comma comes before each expression.
      const { source, endLine } = this.locate(expression, keywordLine + 1);
      keywordLine = endLine;
      return source;
    });
    return { sql: at(sources, 0), using: sources.slice(1) };
  }

  /** The tree gives an expression's text but no position, so this finds the next lines that spell it. */
  private locate(
    { PLpgSQL_expr: { query } }: TreeExpression,
    from: number,
  ): { source: Source; endLine: number } {
    const wanted = query.split('\n');
    let line = from;
    while (!wanted.every((text, index) => at(this.lines, line + index).text === text)) line++;
    const endLine = line + wanted.length;
    return { source: sliceTokens(this.body, this.lines.slice(line, endLine)), endLine };
  }

  /** The body's tokens from a line of the copy up to the next semicolon. */
  private statementTokens(line: number): Token[] {
    const first = firstSpanFrom(this.tokens, at(this.lines, line).start);
    let end = first;
    while (at(this.tokens, end).text !== ';') end++;
    return this.tokens.slice(first, end);
  }
}

/** Only `name := value` and `SELECT value INTO name` are followed. Other statements give no value. */
function readAssignedValue(
  kind: string,
  body: Source,
  tokens: readonly Token[],
  { target, strict }: TreeFields,
): Pick<Assignment, 'value' | 'isSelect'> | undefined {
  if (kind === 'assign') {
    return isAssignment(tokens[1]) ? { value: sliceTokens(body, tokens.slice(2)) } : undefined;
  }
  const isSelect = isWord(tokens[0], 'select', 'with') && !tokens.some((token) => isWord(token, 'returning'));
  const into = findInto(tokens);
  const end = into + (strict ? 3 : 2);
  if (!target || !isSelect || isWord(tokens[end], ',', '.')) return undefined;
  const clause = spanOf(tokens.slice(into, end));
  const { start } = spanOf(tokens);
  const removal = { start: clause.start - start, end: clause.end - start, text: '' };
  return { value: editSource(sliceTokens(body, tokens), [removal]), isSelect };
}

function forget(name: string): Assignment {
  return { kind: 'assign', name };
}

/**
 * Finds each `name [CONSTANT] type [NOT NULL] [:= value]`. This one part of the grammar is read here, because
 * the types must be replaced before the parser runs, and its tree does not say which block declares a
 * variable.
 */
function findDeclarations(tokens: readonly Token[]): PlpgsqlDeclaration[] {
  const declarations: PlpgsqlDeclaration[] = [];
  let section: Omit<PlpgsqlDeclaration, 'blockStart'>[] | undefined;
  let start = 0;
  for (const [index, token] of tokens.entries()) {
    if (isWord(token, 'declare') && !precedesName(tokens[index - 1])) {
      section ??= [];
      start = index + 1;
    } else if (section && index === start && isWord(token, 'begin')) {
      declarations.push(...section.map((each) => ({ ...each, blockStart: token.start })));
      section = undefined;
    } else if (section && token.text === ';') {
      const own = tokens.slice(start, index);
      const sign = own.findIndex((each) => isAssignment(each) || isWord(each, 'default'));
      const type = own
        .slice(1, sign < 0 ? undefined : sign)
        .filter((each) => !isWord(each, 'constant', 'not', 'null'));
      section.push({ tokens: own, type, value: sign < 0 ? undefined : own.slice(sign + 1) });
      start = index + 1;
    }
  }
  return declarations;
}

/** A variable without a value starts as NULL if its type can be written in a cast, and else as unknown. */
function readDeclaration(body: Source, { tokens, type, value }: PlpgsqlDeclaration): Assignment {
  const name = unquoteName(tokens[0]);
  // An `=` in a cursor's query is not the start of a value.
  if (type.some((token) => isWord(token, 'alias', 'cursor'))) return forget(name);
  const collate = type.findIndex((token) => isWord(token, 'collate'));
  const bare = collate < 0 ? type : type.slice(0, collate);
  const isCastable = !bare.some((token) => isWord(token, '%', 'record'));
  const initial = isCastable ? { file: body.file, text: 'NULL' } : undefined;
  return {
    kind: 'assign',
    name,
    type: {
      sql: isCastable ? tokenText(body, bare) : undefined,
      collation: tokenText(body, type.slice(bare.length + 1)),
    },
    value: value ? sliceTokens(body, value) : initial,
  };
}

/**
 * Makes the tokens of the copy, each with its span in the body. Without a catalog, libpg-query 18.3 takes any
 * type that is not built in for a record, and `%ROWTYPE` for a scalar. It then rejects `INTO a, b` if `a` is
 * a vector or an enum, and `r.id := 1` if `r` is `docs%ROWTYPE`. So every type becomes text, and every dotted
 * name one variable.
 */
function simplifyTokens(tokens: readonly Token[], declarations: readonly PlpgsqlDeclaration[]): Edit[] {
  const cursors = declarations.filter(({ type }) =>
    type.some((token) => isWord(token, 'cursor', 'refcursor')),
  );
  const retyped = declarations.filter(
    (each) => each.type.length > 0 && !isWord(each.type[0], 'alias') && !cursors.includes(each),
  );
  const typeSpans = new Map(retyped.map(({ type }) => [at(type, 0).start, spanOf(type)]));
  // OPEN and FETCH accept only a cursor, so `label.cursor` just loses its label.
  const dottedName = (last: Token) =>
    cursors.some((each) => unquoteName(each.tokens[0]) === unquoteName(last)) ? last.text : DOTTED_NAME;
  const words: Edit[] = [];
  for (const [index, token] of tokens.entries()) {
    if (token.start < (words.at(-1)?.end ?? 0)) continue;
    const type = typeSpans.get(token.start);
    const endsDottedName =
      words.at(-1)?.text === '.' && WORD.test(token.text) && WORD.test(words.at(-2)?.text ?? '');
    // The copy declares no OUT parameters, and without them RETURN NEXT needs a value.
    const isBareNext =
      isWord(tokens[index - 1], 'return') && isWord(token, 'next') && tokens[index + 1]?.text === ';';
    if (type) words.push({ ...type, text: 'text' });
    else if (endsDottedName) words.push({ ...spanOf([...words.splice(-2), token]), text: dottedName(token) });
    else words.push(isBareNext ? { ...token, text: 'NEXT NULL' } : token);
  }
  return words;
}

/**
 * Wraps the copy in a CREATE FUNCTION that defines every name and `$n` that the body may assign to. The
 * result columns are declared in an outer block, because with 126 parameters the parser silently returns an
 * empty body.
 */
function functionDefinition(words: readonly Edit[], { arguments: inputs, outputs }: Routine): string {
  const parameters = inputs.map(
    ({ name, sqlType }) =>
      `${name && identifier(name)} ${sqlType.endsWith('.refcursor') ? 'refcursor' : 'text'}`,
  );
  for (const { text } of words) {
    while (/^\$\d\d?$/.test(text) && parameters.length < Number(text.slice(1))) parameters.push('text');
  }
  const variables = [...outputs, DOTTED_NAME]
    .filter((name) => !inputs.some((input) => input.name === name))
    .map((name) => `${identifier(name)} text;`);
  const copy = words.map(({ text }) => text).join('\n');
  const block = `DECLARE ${variables.join(' ')} BEGIN ${copy.replace(/;$/, '')}; END`;
  const result = /^return\n(next|query)\b/im.test(copy) ? 'SETOF text' : 'text';
  return `CREATE FUNCTION f(${parameters.join()}) RETURNS ${result} LANGUAGE plpgsql AS ${literal(block)}`;
}

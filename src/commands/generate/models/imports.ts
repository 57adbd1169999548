// Adds the imports that new code needs, and removes those that an edit left unused.
import { capitalised, escapeRegExp, freeName } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import { applyEdits, textOf, type Edit, type Span } from '../../../sql/index.js';
import { CannotEdit } from './change.js';
import { endOfLineAfter, insertion, insertItem, removeItems, removeSpans, styleOf } from './layout.js';
import { findStatements } from './python.js';
import { withEdits } from './sources.js';
import { codeOf, isPython, listAt, literalValue, trimmed, type Item, type List } from './syntax.js';

/** A name that a package exports. */
export interface Export {
  readonly name: string;
  readonly module: string;
  /** Matches every module from which the same thing can be imported. */
  readonly anyModule: RegExp;
}

interface Import extends Span {
  readonly module: string;
  /** The imported names. For a Python import without parentheses, the span has a character to spare at each end. */
  readonly list?: List;
  /** The name that stands for the whole module, or for its default export. */
  readonly namespace?: string;
  readonly isRequire?: boolean;
  readonly isTypeOnly?: boolean;
}

const ES_IMPORT = /^import\s+(type\s+)?(?:(?:\*\s*as\s+)?([\w$]+)\s*,?\s*)?(\{[^{}]*\})?\s*from\s*(\0+);?/dgm;
const REQUIRE = /^(?:const|let|var)\s+()(?:([\w$]+)|(\{[^{}]*\}))\s*=\s*require\((\0+)\)(?:;|(?=\s*$))/dgm;

/** Tells new code what to call the exports that it uses, and then imports those that the file lacks. */
export class Importer {
  private readonly missing = new Map<string, Export>();
  private readonly imports: Import[];

  /** Only the imports before `offset` count, since Python and CommonJS run them in order. */
  constructor(
    private readonly program: Program,
    private readonly offset: number,
  ) {
    this.imports = findImports(program).filter(({ end, isTypeOnly }) => end <= offset && !isTypeOnly);
  }

  /** The expression by which the file can already refer to an export. */
  find({ name, anyModule }: Export): string | undefined {
    const imports = this.imports.filter(({ module }) => anyModule.test(module));
    const named = imports
      .flatMap((each) => bindingsOf(this.program, each))
      .find((each) => each.name === name);
    const namespace = imports.find((each) => each.namespace)?.namespace;
    return named?.local ?? (namespace && `${namespace}.${name}`);
  }

  use(wanted: Export): string {
    const known = [...this.missing].find(([, { name }]) => name === wanted.name)?.[0] ?? this.find(wanted);
    if (known) return known;
    const isTaken = (name: string) => isBound(this.program, name);
    const [prefix = ''] = wanted.module.split(/\W/);
    const alias = isPython(this.program) ? `${prefix}_${wanted.name}` : prefix + capitalised(wanted.name);
    const local = isTaken(wanted.name) ? freeName(alias, isTaken) : wanted.name;
    this.missing.set(local, wanted);
    return local;
  }

  /** Applies edits, none of which may come before `offset`, and adds the imports. */
  apply(edits: readonly Edit[]): Program {
    let program = withEdits(this.program, edits);
    let { offset } = this;
    for (const [local, wanted] of this.missing) {
      const { length } = program.code;
      program = withEdits(program, addImport(program, wanted, local, offset));
      offset += program.code.length - length;
    }
    return program;
  }
}

/** Removes the imported names that were used before an edit and are not used after it. */
export function withoutUnusedImports(before: Program, after: Program): Program {
  const [oldUses, newUses] = [usingCode(before), usingCode(after)];
  const isUnused = (name: string) =>
    !usePattern(after, name).test(newUses) && usePattern(before, name).test(oldUses);
  const edits = findImports(after).flatMap((each) => {
    const { list, namespace } = each;
    const unused = bindingsOf(after, each).filter(({ local }) => isUnused(local));
    const isEmptied = list
      ? unused.length > 0 && unused.length === list.items.length && !namespace
      : namespace && isUnused(namespace);
    if (isEmptied) return removeSpans(after, [each]);
    return list ? removeItems(after, list, unused) : [];
  });
  return withEdits(after, edits);
}

function findImports(program: Program): Import[] {
  if (isPython(program)) return findPythonImports(program);
  const found = [ES_IMPORT, REQUIRE].flatMap((pattern) =>
    [...program.code.matchAll(pattern)].map(({ 0: whole, 1: type, 2: namespace, index, indices }) => {
      const [start = 0, end = 0] = indices?.[4] ?? [];
      const braces = indices?.[3];
      return {
        start: index,
        end: index + whole.length,
        module: literalValue(program, { start, end }) ?? '',
        list: braces && listAt(program, braces[0]),
        namespace,
        isRequire: pattern === REQUIRE,
        isTypeOnly: Boolean(type),
      };
    }),
  );
  return found.sort((a, b) => a.start - b.start);
}

function findPythonImports(program: Program): Import[] {
  return findStatements(program).flatMap(({ start, end, depth }): Import[] => {
    const code = program.code.slice(start, end);
    if (depth > 0) return [];
    const [, whole, alias] = /^import\s+([\w.]+)(?:\s+as\s+(\w+))?$/.exec(code) ?? [];
    if (whole) return [{ start, end, module: whole, namespace: alias ?? whole }];
    const [prefix, module = ''] = /^from\s+([\w.]+)\s+import\b\s*(?=[^;]*$)/.exec(code) ?? [];
    if (!prefix) return [];
    const from = start + prefix.length;
    // A list that backslashes continue, or a star, is never edited.
    if (/[\\*]/.test(code)) return [{ start, end, module }];
    const items = [...code.slice(prefix.length).matchAll(/([^,]+)(,)?/g)].map(
      ({ 1: name = '', 2: comma, index }) => {
        const span = { start: from + index, end: from + index + name.length };
        return { ...trimmed(program.code, span), comma: comma ? span.end : undefined };
      },
    );
    return [{ start, end, module, list: listAt(program, from) ?? { start: from - 1, end: end + 1, items } }];
  });
}

function bindingsOf(program: Program, { list }: Import): (Item & { name: string; local: string })[] {
  return (list?.items ?? []).map((item) => {
    const [name = '', local = name] = codeOf(program, item).split(/\s+as\s+|\s*:\s*/);
    return { ...item, name, local };
  });
}

function addImport(program: Program, { name, module }: Export, local: string, offset: number): Edit[] {
  const imports = findImports(program).filter(({ end }) => end <= offset);
  const target = imports.find(
    (each) => each.module === module && each.list?.items.length && !each.isTypeOnly,
  );
  const [family = ''] = module.split(/[./]/);
  const anchor = target ?? imports.find((each) => each.module.startsWith(family)) ?? imports.at(-1);
  if (!anchor) throw new CannotEdit(`${program.source.file} has no import to put that of ${name} beside`);
  const binding = local === name ? name : `${name}${anchor.isRequire ? ':' : ' as'} ${local}`;

  if (target?.list) {
    // Formatters sort Python's names with capitals first, and JavaScript's regardless of case.
    const key = (text: string) => (isPython(program) ? text : text.toLowerCase());
    const next = bindingsOf(program, target).find((each) => key(each.name) > key(name));
    return insertItem(program, target.list, binding, next);
  }
  const from = styleOf(program).string(module);
  const script = anchor.isRequire
    ? `const { ${binding} } = require(${from})`
    : `import { ${binding} } from ${from}`;
  const ending = codeOf(program, anchor).endsWith(';') ? ';' : '';
  const line = isPython(program) ? `from ${module} import ${binding}` : script + ending;
  if (anchor.module.startsWith(family) && anchor.module > module) {
    return [insertion(anchor.start, `${line}\n`)];
  }
  const end = endOfLineAfter(program, anchor.end);
  return [end === undefined ? insertion(anchor.start, `${line}\n`) : insertion(end, `\n${line}`)];
}

/** Whether a name may already mean something else at the top level of the file. */
function isBound(program: Program, name: string): boolean {
  if (!isPython(program)) return usePattern(program, name).test(program.code);
  const binding = String.raw`^(?:(?:def|class)\s+${name}\b|${name}\s*[:=,]|(?:from|import)\s[^]*[\s,(]${name}\b(?!\s+(?:as|import)\b))`;
  return findStatements(program).some((statement) => {
    const code = codeOf(program, statement);
    return (statement.depth === 0 || /^(?:from|import)\s/.test(code)) && new RegExp(binding).test(code);
  });
}

/** The code that can use an import. That includes interpolations, and the types that Python writes as strings. */
function usingCode(program: Program): string {
  const holes = program.literals.flatMap((literal) => literal.holes.map(({ expression }) => expression));
  const bodies = isPython(program) ? program.literals.map(({ body }) => textOf(program.source, body)) : [];
  const types = bodies
    .filter((body) => /^[\w.[\], |]+$/.test(body))
    .flatMap((body) => body.match(/\b[A-Z]\w*/g) ?? []);
  const code = applyEdits(
    program.code,
    findImports(program).map(({ start, end }) => ({ start, end, text: '' })),
  );
  return [code, ...holes, ...types].join('\n;');
}

/** Matches a name, except as a member, as the key of an object, or as an attribute or keyword that Python assigns. */
function usePattern(program: Program, name: string): RegExp {
  const word = String.raw`(?<![\w$]|(?<!\.)\.)${escapeRegExp(name)}(?![\w$])`;
  const key = isPython(program)
    ? String.raw`(?!\s*=(?!=))(?!(?<=\n[ \t]*\w+):)`
    : String.raw`(?!(?<=[{,]\s*[\w$]+)\s*:)`;
  return new RegExp(word + key);
}

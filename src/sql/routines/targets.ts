// Finds the variables that a PL/pgSQL statement assigns to. If one were missed, its old value would be inlined.
import type { Routine } from '../catalog.js';
import { splitList } from '../syntax/extents.js';
import type { Token } from '../syntax/parse.js';
import { isWord, unquoteName, type Assignment } from './instructions.js';
import type { PlpgsqlDeclaration } from './plpgsql.js';

/** The parser's kinds for FOR over integers, a SELECT, a cursor or an EXECUTE, and for FOREACH. */
const FOR_LOOPS = ['fori', 'fors', 'forc', 'dynfors', 'foreach_a'];

export class TargetReader {
  /** The names that can qualify a variable: the function's own, and each `<<label>>`. */
  private readonly labels: string[];
  /** The names of the arguments and of the declared variables. */
  private readonly declared: string[];
  /** Pairs of names for one variable: an argument's name and its `$n`, or an ALIAS and what it stands for. */
  private readonly synonyms: string[][];

  constructor(
    tokens: readonly Token[],
    declarations: readonly PlpgsqlDeclaration[],
    routine: Routine,
    private readonly outProcedures: readonly string[],
  ) {
    const labels = tokens.filter(
      (_, index) => tokens[index - 1]?.text === '<<' && tokens[index + 1]?.text === '>>',
    );
    this.labels = [routine.name, ...labels.map(unquoteName)];
    const inputs = routine.arguments.map(({ name }) => name);
    this.declared = [...inputs, ...declarations.map(({ tokens }) => unquoteName(tokens[0]))];
    const positions = inputs.map((name, index) => [name, `$${index + 1}`]);
    const aliases = declarations.filter(({ type }) => isWord(type[0], 'alias'));
    this.synonyms = [
      ...positions.filter(([, position]) => tokens.some(({ text }) => text === position)),
      ...aliases.map(({ tokens }) => [tokens[0], tokens.at(-1)].map(unquoteName)),
    ];
  }

  /** Returns an assignment, without a value, for each target of a statement. `kind` comes from the parser. */
  assignedBy(kind: string, tokens: readonly Token[], hasInto: boolean): Assignment[] {
    if (kind === 'assign') return this.readList(tokens);
    if (kind === 'open' || FOR_LOOPS.includes(kind)) return this.readList(tokens.slice(1));
    if (kind === 'getdiag') {
      const items = tokens.slice(tokens.findIndex((token) => isWord(token, 'diagnostics')) + 1);
      return splitList(items).flatMap((item) => this.readList(item));
    }
    if (isWord(tokens[0], 'call')) return this.readCall(tokens);
    if (!hasInto) return [];
    const list = tokens.slice(findInto(tokens) + 1);
    return this.readList(isWord(list[0], 'strict') ? list.slice(1) : list);
  }

  /** The other names that these variables have. */
  otherNames(names: readonly string[]): string[] {
    const all = new Set(names);
    for (const name of all) {
      for (const other of this.synonyms.filter((pair) => pair.includes(name)).flat()) all.add(other);
    }
    return [...all].filter((name) => !names.includes(name));
  }

  isDeclaredTwice(name: string): boolean {
    return this.declared.indexOf(name) !== this.declared.lastIndexOf(name);
  }

  /** If a procedure has an OUT parameter, any argument that is just a variable may be set. */
  private readCall(tokens: readonly Token[]): Assignment[] {
    const opening = tokens.findIndex(({ text }) => text === '(');
    if (!this.outProcedures.includes(unquoteName(tokens[opening - 1]))) return [];
    return splitList(tokens.slice(opening + 1, -1))
      .map((argument) => (isWord(argument[1], '=>', ':=') ? argument.slice(2) : argument))
      .filter((value) => value.length === 1 || value[1]?.text === '.')
      .flatMap((value) => this.readList(value));
  }

  /** Reads the list of targets that tokens start with, such as `a, label.b, c.field`. */
  private readList(tokens: readonly Token[]): Assignment[] {
    let end = 1;
    while (tokens[end]?.text === '.') end += 2;
    const first = end > 1 && this.labels.includes(unquoteName(tokens[0])) ? 2 : 0;
    const isPartial = isWord(tokens[first + 1], '.', '[');
    const rest = tokens[end]?.text === ',' ? this.readList(tokens.slice(end + 1)) : [];
    return [{ kind: 'assign', name: unquoteName(tokens[first]), isPartial }, ...rest];
  }
}

/** The index of the INTO that variables follow, as opposed to that of INSERT INTO or MERGE INTO. */
export function findInto(tokens: readonly Token[]): number {
  return tokens.findIndex(
    (token, index) => isWord(token, 'into') && !isWord(tokens[index - 1], 'insert', 'merge', 'as', '.'),
  );
}

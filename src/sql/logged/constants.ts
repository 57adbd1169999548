// Reads the constants of a parse tree as the text that a driver would bind in their place.
import type { A_Const, Node, TypeName } from 'libpg-query';

export interface Constant {
  readonly kind: 'string' | 'bits' | 'number' | 'boolean' | 'null';
  readonly value: string | null;
  readonly location: number;
}

/** The constant that a node is, if it is one. */
export function asConstant(node: Node | undefined): Constant | undefined {
  return node && 'A_Const' in node ? describe(node.A_Const) : undefined;
}

/** Splits an expression into its casts, outermost first, and what they are applied to. */
export function splitCasts(node: Node): { inner: Node; casts: TypeName[] } {
  const casts: TypeName[] = [];
  let inner = node;
  while ('TypeCast' in inner && inner.TypeCast.arg) {
    casts.push(inner.TypeCast.typeName ?? {});
    inner = inner.TypeCast.arg;
  }
  return { inner, casts };
}

/** The items of a list, if there are some and all of them are constants. */
export function asConstants(nodes: readonly Node[] = []): Constant[] | undefined {
  const constants = nodes.flatMap((node) => asConstant(node) ?? []);
  return constants.length > 0 && constants.length === nodes.length ? constants : undefined;
}

export function arrayText(items: readonly Constant[]): string {
  const texts = items.map(({ kind, value }) => {
    if (value === null) return 'NULL';
    return kind === 'string' ? `"${value.replace(/["\\]/g, '\\$&')}"` : value;
  });
  return `{${texts.join(',')}}`;
}

/** The type that Postgres gives to the widest of some numbers. */
export function numberType(items: readonly Constant[]): 'integer' | 'bigint' | 'numeric' {
  const numbers = items.flatMap(({ kind, value }) => (kind === 'number' && value !== null ? value : []));
  const fit = (bits: number) => numbers.every((text) => BigInt.asIntN(bits, BigInt(text)) === BigInt(text));
  if (!numbers.every((text) => /^-?\d{1,19}$/.test(text))) return 'numeric';
  return fit(32) ? 'integer' : fit(64) ? 'bigint' : 'numeric';
}

/** The parser leaves out a field that holds its type's default, such as 0 or false. */
function describe({ sval, bsval, ival, fval, boolval, location = -1 }: A_Const): Constant {
  if (sval) return { kind: 'string', value: sval.sval ?? '', location };
  if (bsval) return { kind: 'bits', value: (bsval.bsval ?? '').replace(/^b/, ''), location };
  if (ival) return { kind: 'number', value: String(ival.ival ?? 0), location };
  if (fval) return { kind: 'number', value: (fval.fval ?? '0').replaceAll('_', ''), location };
  if (boolval) return { kind: 'boolean', value: String(boolval.boolval ?? false), location };
  return { kind: 'null', value: null, location };
}

// Reads a vector's numbers, as Postgres, JSON and Python print them.
import type { RefuseSpace } from '../space.js';
import type { Vector } from '../vectors.js';

const NUMBER = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
/** Python's repr of an array. */
const WRAPPED = /^(?:array|tensor)\((\[[^\]]*\])[^\]]*\)$/;
/** One of numpy's scalars, or a number that JSON holds as text. */
const SCALAR = /^(?:np\.\w+\(|")(.*)[)"]$/;

/** Where semicolons or spaces alone separate the numbers, a comma can only be a decimal one. */
const DECIMAL_COMMAS = /;|^(?!.*,\s)(?!.*\s,)(?=.*,).*\d\s+[-\d]/s;

export function parseNumbers(text: string, refuse: RefuseSpace): ArrayLike<number> {
  const trimmed = text.trim();
  const list = WRAPPED.exec(trimmed)?.[1] ?? trimmed;
  if (!['[]', '{}', '()'].includes(list.charAt(0) + list.slice(-1))) {
    const isCut = /^[[{]/.test(list) && !/[\]}]/.test(list);
    throw refuse(
      `${excerpt(text)} is not a vector${isCut ? ': it is never closed' : ''}`,
      `write each vector as "[0.1,0.2,0.3]"${isCut ? ', and look for what cut it short' : ''}`,
    );
  }
  const body = list.slice(1, -1).trim();
  if (body.includes('...') || body.includes('…')) {
    throw refuse('the middle of this vector was left out as "..."', 'export vector.tolist(), or use np.save');
  }
  const parts = () =>
    DECIMAL_COMMAS.test(body)
      ? body.replaceAll(',', '.').split(/\s*;\s*|\s+/)
      : body.split(body.includes(',') ? ',' : /\s+/);
  return asJson(body) ?? parts().map((part) => parseFloat32(SCALAR.exec(part.trim())?.[1] ?? part, refuse));
}

export function parseFloat32(text: string, refuse: RefuseSpace): number {
  const value = Math.fround(Number(text));
  if (NUMBER.test(text.trim()) && Number.isFinite(value)) return value;
  throw notFinite(text, refuse);
}

export function toFiniteVector(numbers: ArrayLike<number>, refuse: RefuseSpace): Vector {
  if (numbers.length === 0) throw refuse('this vector is empty', 'give a row that has none NULL instead');
  const vector = new Float32Array(numbers);
  for (let index = 0; index < vector.length; index++) {
    if (!Number.isFinite(vector[index])) throw notFinite(String(numbers[index]), refuse);
  }
  return vector;
}

export function excerpt(text: string): string {
  return text.trim().slice(0, 30).replace(/\s/g, ' ');
}

/** Nearly every vector is valid JSON, which is much the quickest to read. */
function asJson(body: string): number[] | undefined {
  try {
    const items = JSON.parse(`[${body}]`) as unknown[];
    return items.every((item) => typeof item === 'number') ? items : undefined;
  } catch {
    return undefined;
  }
}

function notFinite(text: string, refuse: RefuseSpace): Error {
  return refuse(
    `this vector holds "${excerpt(text)}", which is not a finite number in float32`,
    'correct it, or leave the row out',
  );
}

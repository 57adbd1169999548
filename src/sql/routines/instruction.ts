// What a function's body does, as far as it decides which query the function runs.
import type { Source } from '../source.js';

export type Instruction =
  /** Without a value, the variable gets one in a way that cannot be followed. */
  | {
      readonly kind: 'assign';
      readonly name: string;
      readonly type?: string;
      readonly value?: Source;
      readonly isSelect?: boolean;
    }
  | { readonly kind: 'set'; readonly name: string; readonly value?: Source }
  | { readonly kind: 'query'; readonly query: RowQuery }
  | {
      readonly kind: 'if';
      readonly branches: readonly { condition?: Source; body: readonly Instruction[] }[];
    }
  | {
      readonly kind: 'loop';
      readonly targets: readonly string[];
      readonly query?: RowQuery;
      readonly body: readonly Instruction[];
    }
  | { readonly kind: 'next' | 'return'; readonly value?: Source };

/** A SELECT, or with `using` the expression that EXECUTE takes one from. */
export interface RowQuery {
  readonly sql: Source;
  readonly using?: readonly Source[];
}

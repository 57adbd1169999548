// How each programming language writes comments and strings, in just enough detail to find and decode a string.
import { extname } from 'node:path';

/** How to read one kind of string, starting just after its opening quote. Each pattern has the sticky flag. */
export interface Quoting {
  readonly close: string | RegExp;
  /** An opening bracket that may nest, with its partner, inside the string, as in Ruby's `%q(a (b) c)`. */
  readonly nests?: string;
  readonly escape?: RegExp;
  /** Matches text that is kept as written and does not end the string, such as `\"` in a raw string. */
  readonly verbatim?: RegExp;
  /** Matches a whole interpolation such as `$name`, or the opening of one such as `${`. */
  readonly hole?: RegExp;
  readonly oneLine?: boolean;
  /** Whether the body starts on the next line, as that of a Ruby heredoc does. */
  readonly startsBelow?: boolean;
}

export interface Language {
  readonly comment: RegExp;
  /** Matches code in which a quote does not open a string, such as a regular expression or a character literal. */
  readonly opaque?: RegExp;
  /** Each kind of string: the pattern that opens it, and a function that gives its quoting from that match. */
  readonly strings: readonly (readonly [open: RegExp, quoting: (...match: string[]) => Quoting])[];
  /** The operator that joins strings. Default: `+`. */
  readonly plus?: string;
  /** Whether two literals side by side are joined without an operator. */
  readonly joinsAdjacent?: boolean;
  /** Matches the code before a string whose interpolations a driver binds as parameters. */
  readonly binds?: RegExp;
}

const SLASHES = /\/\/.*|\/\*[^]*?(?:\*\/|$)/y;
const ANY_ESCAPE = /\\(?:u\{\w+\}|u\w{4}|x\w\w|[0-7]{1,3}|[^])/y;
const QUOTE_ESCAPE = /\\[\\']/y;
const CHARACTER = /'(?:\\.[^'\n]{0,8}|[^'\\\n])'/uy;
const REGULAR_EXPRESSION =
  /(?<=(?:[(,=:[!&|?{;~]|=>|return)\s{0,9})\/(?:\\.|\[(?:\\.|[^\]\\\n]){0,200}\]|[^/\\\n[]){1,500}\//y;
const CLOSERS: Partial<Record<string, string>> = { '(': ')', '[': ']', '{': '}', '<': '>' };

const plain = (close: string): Quoting => ({ close, escape: ANY_ESCAPE, oneLine: close.length === 1 });
const heredocEnd = (tag = '') => new RegExp(String.raw`(?<=\n)[ \t]*${tag}\b`, 'y');

const python: Language = {
  comment: /#.*/y,
  joinsAdjacent: true,
  strings: [
    [
      /(?:\b([rbuft]{1,2}))?("""|'''|"|')/iy,
      (_, prefix = '', close = '') => {
        const raw = /r/i.test(prefix);
        const formatted = /[ft]/i.test(prefix);
        const escapes = [
          ...(raw ? [] : [String.raw`\\(?:u\w{4}|x\w\w|[0-7]{1,3}|[\n\\'"bfnrtv])`]),
          ...(formatted ? [String.raw`\{\{|\}\}`] : []),
        ];
        return {
          ...plain(close),
          escape: escapes.length > 0 ? new RegExp(escapes.join('|'), 'y') : undefined,
          verbatim: /\\[\\'"\n]/y,
          hole: formatted ? /\{/y : undefined,
        };
      },
    ],
  ],
};

export const javascript: Language = {
  comment: SLASHES,
  opaque: REGULAR_EXPRESSION,
  // A tagged template binds its values, unless the tag only tidies the text, as `dedent` does.
  binds: /(?<!\b(?:raw|return|await|default|[dD]edent|outdent|stripIndents?|oneLine))(?<=\w|[^=]>|\))[ ]?$/,
  strings: [
    [/(?<=String\.raw)`/y, () => ({ close: '`', verbatim: /\\[^]/y, hole: /\$\{/y })],
    [/`/y, () => ({ close: '`', escape: ANY_ESCAPE, hole: /\$\{/y })],
    [/["']/y, plain],
  ],
};

const go: Language = {
  comment: SLASHES,
  opaque: CHARACTER,
  strings: [
    [/`/y, () => ({ close: '`' })],
    [/"/y, plain],
  ],
};

const java: Language = { comment: SLASHES, opaque: CHARACTER, strings: [[/"""|"/y, plain]] };

const kotlin: Language = {
  ...java,
  strings: [
    [/"""/y, (close) => ({ close, hole: /\$\{|\$[a-z_]\w*/iy })],
    [/"/y, (close) => ({ ...plain(close), hole: /\$\{|\$[a-z_]\w*/iy })],
  ],
};

const rust: Language = {
  comment: SLASHES,
  opaque: CHARACTER,
  strings: [
    [/\br(#*)"/y, (_, hashes = '') => ({ close: `"${hashes}` })],
    [/"/y, (close) => ({ close, escape: /\\(?:\n\s*|u\{\w+\}|x\w\w|.)/y })],
  ],
};

const csharp: Language = {
  comment: SLASHES,
  opaque: CHARACTER,
  binds: /\b(?:FromSql|FromSqlInterpolated|SqlQuery(?:<.*>)?)\(\s*$/,
  strings: [
    [
      /(\${0,9})("{3,})/y,
      (_, dollars = '', close = '') => ({
        close,
        hole: dollars ? new RegExp(`\\{{${dollars.length}}(?!\\{)`, 'y') : undefined,
      }),
    ],
    [/(?:\$@|@\$)"/y, () => ({ close: '"', escape: /""|\{\{|\}\}/y, hole: /\{/y })],
    [/@"/y, () => ({ close: '"', escape: /""/y })],
    [/\$"/y, () => ({ ...plain('"'), escape: /\\(?:u\w{4}|.)|\{\{|\}\}/y, hole: /\{/y })],
    [/"/y, plain],
  ],
};

const RUBY_DOUBLE = { escape: ANY_ESCAPE, hole: /#\{/y };
const ruby: Language = {
  comment: /#.*|(?<=^|\n)=begin[^]*?(?:\n=end|$)/y,
  opaque: REGULAR_EXPRESSION,
  joinsAdjacent: true,
  strings: [
    [
      /<<(?:[~-]|(?=['"A-Z]))(['"]?)(\w+)\1/y,
      (_, quote, tag) => ({
        close: heredocEnd(tag),
        startsBelow: true,
        ...(quote === "'" ? {} : RUBY_DOUBLE),
      }),
    ],
    [
      /%([qQ]?)([([{<])/y,
      (_, kind, nests = '') => ({ close: CLOSERS[nests] ?? '', nests, ...(kind === 'q' ? {} : RUBY_DOUBLE) }),
    ],
    [/"/y, (close) => ({ close, ...RUBY_DOUBLE })],
    [/'/y, (close) => ({ close, escape: QUOTE_ESCAPE })],
  ],
};

const PHP_HOLE = /\{(?=\$)|\$\{|\$[a-z_]\w*(?:->\w+|\[\w+\])?/iy;
const php: Language = {
  comment: /\/\/.*|#(?!\[).*|\/\*[^]*?(?:\*\/|$)/y,
  plus: '.',
  strings: [
    [
      /<<<[ \t]*(['"]?)(\w+)\1\n/y,
      (_, quote, tag) => ({
        close: heredocEnd(tag),
        ...(quote === "'" ? {} : { escape: /\\[\\$fnrtv]/y, hole: PHP_HOLE }),
      }),
    ],
    [/"/y, (close) => ({ close, escape: /\\[\\$"fnrtv]/y, hole: PHP_HOLE })],
    [/'/y, (close) => ({ close, escape: QUOTE_ESCAPE })],
  ],
};

/** The rules for any other language. All that may be an interpolation counts as one, so none is mistaken for SQL. */
const other: Language = {
  comment: /(?:\/\/|#|--|;;).*|\/\*[^]*?(?:\*\/|$)/y,
  opaque: CHARACTER,
  joinsAdjacent: true,
  strings: [[/"""|'''|"/y, (close) => ({ close, escape: /\\[^(]/y, hole: /[$#]\{|\\\(|\$[a-z_]\w*/iy })]],
};

const BY_EXTENSIONS: readonly (readonly [string, Language])[] = [
  ['py', python],
  ['js jsx mjs cjs ts tsx mts cts', javascript],
  ['go', go],
  ['java', java],
  ['kt kts', kotlin],
  ['rs', rust],
  ['cs', csharp],
  ['rb rake', ruby],
  ['php', php],
  ['ex exs scala groovy swift dart clj', other],
];

export function languageOf(file: string): Language {
  return knownLanguage(file) ?? other;
}

export function knownLanguage(file: string): Language | undefined {
  const extension = extname(file).slice(1).toLowerCase();
  return BY_EXTENSIONS.find(([extensions]) => extensions.split(' ').includes(extension))?.[1];
}

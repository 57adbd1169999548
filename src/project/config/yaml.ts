// Parses YAML, with clear errors for common mistakes, and with limits on nesting and aliases.
import { isAlias, isScalar, Lexer, parseDocument, Parser, visit, type Document, type Node } from 'yaml';
import { LIMITS, overLimit } from '../../core/index.js';
import { errorAt, type Source } from '../../sql/index.js';

/** Matches a no-break space in an indent or after a key, as text pasted from a web page often has. */
const STRAY_SPACE = /^[ -]*(?:[\w.][\w.-]*:)?\u00a0/m;
const COLLECTIONS = ['block-map', 'block-seq', 'flow-collection'];

export const BACKSLASH_HELP = 'write a path with /, since a backslash in double quotes starts an escape';

export function parseYaml(source: Source): Document {
  checkSpaces(source);
  checkDepth(source);
  const document = parseDocument(source.text, {
    prettyErrors: false,
    merge: true,
    logLevel: 'error',
    // The library's own check takes quadratic time, so checkKeys finds duplicate keys instead.
    uniqueKeys: false,
  });
  const [problem] = document.errors;
  if (problem) throw errorAt(source, problem.pos[0], ...explainYamlError(source, problem));
  checkKeys(source, document);
  checkAliases(source, document);
  return document;
}

function explainYamlError({ text }: Source, { code, message }: Document['errors'][number]): [string, string] {
  if (/^```/m.test(text)) return [message, 'remove the ``` lines of Markdown from around the YAML'];
  if (code === 'MULTIPLE_DOCS') {
    return ['a second YAML document starts here', 'keep one document in the file'];
  }
  if (code === 'BAD_DQ_ESCAPE') return [message, BACKSLASH_HELP];
  return [message, code === 'TAB_AS_INDENT' ? 'correct the YAML: indent with spaces' : 'correct the YAML'];
}

function checkSpaces(source: Source): void {
  const stray = STRAY_SPACE.exec(source.text);
  if (!stray) return;
  const cause = 'this is a no-break space, which YAML reads as a letter';
  throw errorAt(source, stray.index + stray[0].length - 1, cause, 'type a plain space in its place');
}

/** Checks the nesting one lexeme at a time, before parseDocument can overflow the stack by recursing. */
function checkDepth(source: Source): void {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(source.text)) {
    const { offset } = parser;
    Array.from(parser.next(lexeme));
    if (parser.stack.filter(({ type }) => COLLECTIONS.includes(type)).length > LIMITS.configDepth.most) {
      throw errorAt(source, offset, ...overLimit('this is nested deeper than', LIMITS.configDepth));
    }
  }
}

function checkKeys(source: Source, document: Document): void {
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<unknown>();
      for (const key of items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(key.value)) {
          const help = 'correct the YAML: keep one of the two';
          throw errorAt(source, nodeOffset(key), 'this key is not unique', help);
        }
        seen.add(key.value);
      }
    },
  });
}

function checkAliases(source: Source, document: Document): void {
  const anchors = new Map<string, Node>();
  let aliases = 0;
  visit(document, {
    Node(_, node, ancestors) {
      if (node.anchor) anchors.set(node.anchor, node);
      if (!isAlias(node)) return;
      const refuse = (cause: string, help: string) => errorAt(source, nodeOffset(node), cause, help);
      const target = anchors.get(node.source);
      if (!target) throw refuse('no anchor above has this name', 'add one, or put the text in quotes');
      if (ancestors.includes(target)) {
        throw refuse('this alias is inside its own anchor', 'write the value out');
      }
      if (++aliases > LIMITS.aliases.most) {
        throw refuse(...overLimit('the config has more than', LIMITS.aliases));
      }
    },
  });
}

function nodeOffset({ range }: Node): number {
  return range?.[0] ?? 0;
}

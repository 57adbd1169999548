// Changes some keys of a config, and leaves the user's comments and every other value as they were written.
import { Document, isMap, isNode, isScalar, parseDocument, visit, YAMLMap, type Node } from 'yaml';
import { at } from '../../core/index.js';

/** Every scalar stays text under this schema, so that 007 or a 64-bit id is written back digit for digit. */
const AS_WRITTEN = { schema: 'failsafe', logLevel: 'silent' } as const;
const LAYOUT = { lineWidth: 0 };

export class ConfigEditor {
  private readonly document: Document;
  private isChanged = false;

  constructor(private readonly original: string) {
    this.document = parseDocument(original, AS_WRITTEN);
  }

  get text(): string {
    return this.isChanged ? this.document.toString(LAYOUT) : this.original;
  }

  /** Sets a value, keeps the user's comment on it, and makes the maps above it. Below the third level, a value is written on one line. */
  set(path: readonly string[], value: unknown, comment?: string): void {
    this.isChanged = true;
    if (!isMap(this.document.contents)) this.document.contents = new YAMLMap();
    for (let depth = 1; depth < path.length; depth++) {
      const above = path.slice(0, depth);
      if (!isMap(this.document.getIn(above, true))) this.document.setIn(above, new YAMLMap());
    }
    const top: unknown = this.document.get(at(path, 0), true);
    if (isMap(top) && path.length > 2) top.flow = false;
    const node = toNode(value, path.length > 3);
    const old: unknown = this.document.getIn(path, true);
    const own = isNode(old) && isOwnComment(old.comment) ? old.comment : undefined;
    node.comment = own ?? (comment && ` ${comment.replace(/\s+/g, ' ')}`);
    if (isNode(old)) node.commentBefore = old.commentBefore;
    this.document.setIn(path, node);
  }

  /** Deletes a key, and each map above it that is then empty. */
  delete(path: readonly string[]): void {
    if (path.length === 0 || !this.document.hasIn(path)) return;
    this.isChanged = true;
    this.document.deleteIn(path);
    const above: unknown = this.document.getIn(path.slice(0, -1), true);
    if (isMap(above) && above.items.length === 0) this.delete(path.slice(0, -1));
  }

  /** Whether the user has written a comment on a key, or anywhere below it. */
  hasOwnComment(path: readonly string[]): boolean {
    const above: unknown = this.document.getIn(path.slice(0, -1), true);
    const place = isMap(above)
      ? above.items.findIndex(({ key }) => isScalar(key) && key.value === path.at(-1))
      : -1;
    if (!isMap(above) || place < 0) return false;
    // A comment above a map's first key belongs to the map.
    const comments = [place === 0 ? above.commentBefore : undefined];
    const { key, value } = at(above.items, place);
    for (const root of [key, value].filter(isNode)) {
      visit(root, { Node: (_, node) => void comments.push(node.comment, node.commentBefore) });
    }
    return comments.some(isOwnComment);
  }

  /** Deletes the lines that match from the comments above the top-level keys, with the indented lines that follow each. */
  deleteComments(pattern: RegExp): void {
    const without = (comment: string | null | undefined) => {
      const kept = comment
        ?.split(/\n(?! {2})/)
        .filter((lines) => !pattern.test(lines))
        .join('\n');
      this.isChanged ||= (kept ?? '') !== (comment ?? '');
      return kept || null;
    };
    const { document } = this;
    const keys = isMap(document.contents) ? document.contents.items.map(({ key }) => key) : [];
    for (const node of [document, ...keys.filter(isNode)]) node.commentBefore = without(node.commentBefore);
  }
}

function isOwnComment(comment: string | null | undefined): boolean {
  return Boolean(comment) && !/^\s*guess:/.test(comment ?? '');
}

/** The value is printed and parsed again, so that it is quoted wherever YAML's usual schema needs that. */
function toNode(value: unknown, isOneLine: boolean): Node {
  const typed = new Document(value, { flow: isOneLine });
  visit(typed, {
    Scalar(_, scalar) {
      if (typeof scalar.value === 'string' && scalar.value.includes('\n')) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  const node = parseDocument(typed.toString({ ...LAYOUT, doubleQuotedAsJSON: true }), AS_WRITTEN)
    .contents as Node;
  if (isScalar(node)) node.range = undefined;
  return node;
}

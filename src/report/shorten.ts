// Cuts a document down, whatever it describes, and says what was cut.
import { count } from '../core/index.js';
import { doc, flattenBlocks, type DocumentBlock, type DocumentContent } from './document.js';

export interface Cuts {
  /** The most characters in a piece of text. */
  readonly text: number;
  /** The most entries in a list, a table or a section. */
  readonly items?: number;
  /** The most characters in a block of code. A longer one is left out, since a part of a script is of no use. */
  readonly code?: number;
  /** Whether to leave alone the text that the user must copy or act on. */
  readonly sparesOverflow?: boolean;
}

/** A section keeps this many blocks however few items are allowed, which is more than any summary has. */
const LEAST_BLOCKS = 16;

export function shorten(content: DocumentContent, cuts: Cuts): DocumentContent {
  const blocks = flattenBlocks(content);
  const most = Math.max(LEAST_BLOCKS, cuts.items ?? Infinity);
  return [
    blocks.slice(0, most).map((block) => shortenBlock(block, cuts)),
    blocks.length > most && doc.paragraph('The rest of this part is left out. The JSON report has it.'),
  ];
}

function shortenBlock(block: DocumentBlock, cuts: Cuts): DocumentContent {
  const { items: most = Infinity, code = Infinity } = cuts;
  const cut = (text: string) => truncate(text, cuts.text);
  const rest = ({ length }: readonly unknown[]) =>
    length > most && doc.paragraph(`And ${count(length - most, 'more', 'more')}, which the JSON report has.`);
  switch (block.type) {
    case 'heading':
    case 'paragraph':
      return { ...block, text: cut(block.text) };
    case 'list':
    case 'caveats':
      return [{ ...block, items: block.items.slice(0, most).map(cut) }, rest(block.items)];
    case 'code':
      return block.text.length <= code
        ? block
        : doc.paragraph('This code is too long to show here. The JSON report has it.');
    case 'table': {
      const rows = block.rows.slice(0, most).map((row) => row.map(cut));
      return [{ ...block, header: block.header.map(cut), rows }, rest(block.rows)];
    }
    case 'findings': {
      const findings = block.findings.slice(0, most).map((finding) => ({
        ...finding,
        message: cut(finding.message),
        help: cut(finding.help),
        file: finding.file && cut(finding.file),
        waived: finding.waived && cut(finding.waived),
      }));
      return [{ ...block, findings }, rest(block.findings)];
    }
    case 'overflow':
      return cuts.sparesOverflow ? block : { ...block, content: shorten(block.content, cuts) };
    case 'details':
    case 'group':
      return { ...block, content: shorten(block.content, cuts) };
  }
}

/** Cuts text to a length, without leaving half of a surrogate pair at the end. */
export function truncate(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length).replace(/\p{Cs}$/u, '')}...` : text;
}

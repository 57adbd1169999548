// Builds HTML. Every value is escaped, unless it is `Markup`, which only our own templates and charts make.

export class Markup {
  constructor(readonly source: string) {}
}

export type HtmlContent = Markup | string | number | false | null | undefined | readonly HtmlContent[];

interface HtmlTable {
  readonly header: readonly string[];
  readonly rows: readonly (readonly HtmlContent[])[];
}

const ENTITIES: Partial<Record<string, string>> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '"': '&quot;',
  "'": '&#39;',
};
/** A table cell that holds a number, perhaps with a unit or a remark, or a placeholder for one. */
const FIGURE = /^(?:[-+~]?[\d.,]+(?:x|%| [a-zA-Z]+)?(?: \(.*\)| of .*| to [\d.]+)?|-|fails|any size)$/;

/** A template tag that escapes its values and drops the template's indentation. Attribute values must be in quotes. */
export function html(strings: TemplateStringsArray, ...contents: readonly HtmlContent[]): Markup {
  const literals = strings.map((text) => text.replace(/\n\s+/g, '\n'));
  return new Markup(literals.map((text, index) => text + toSource(contents[index])).join(''));
}

export function section(id: string, title: string, ...body: readonly HtmlContent[]): Markup {
  return html`<section id="${id}">
    <h2>${title}</h2>
    ${body}
  </section>`;
}

export function folded(title: HtmlContent, ...body: readonly HtmlContent[]): Markup {
  return html`<details>
    <summary>${title}</summary>
    ${body}
  </details>`;
}

export function paragraph(text: HtmlContent): Markup {
  return html`<p>${text}</p>`;
}

/** Small print, such as how to read a chart. */
export function note(text: HtmlContent): Markup {
  return html`<p class="note">${text}</p>`;
}

export function code(text: string): Markup {
  return html`<pre tabindex="0"><code>${text}</code></pre>`;
}

export function bullets(items: readonly HtmlContent[]): HtmlContent {
  if (items.length === 0) return undefined;
  return html`<ul>
    ${items.map((item) => html`<li>${item}</li>`)}
  </ul>`;
}

/** Columns of figures are aligned right. A table that is too wide for the screen scrolls sideways. With no rows, it is left out. */
export function table({ header, rows }: HtmlTable): HtmlContent {
  if (rows.length === 0) return undefined;
  const kinds = header.map((_, column) => {
    const cells = rows.map((row) => row[column]);
    if (column > 0 && cells.every((cell) => typeof cell === 'string' && FIGURE.test(cell))) return 'figure';
    return cells.some((cell) => toSource(cell).length > 40) ? 'prose' : 'word';
  });
  const line = (row: readonly HtmlContent[]) =>
    html`<tr>
      ${row.map((cell, column) => html`<td class="${kinds[column]}">${cell}</td>`)}
    </tr>`;
  return html`<div class="scroll" tabindex="0">
    <table>
      <thead>
        <tr>
          ${header.map((title, column) => html`<th class="${kinds[column]}">${title}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(line)}
      </tbody>
    </table>
  </div>`;
}

function toSource(content: HtmlContent): string {
  if (content instanceof Markup) return content.source;
  if (content === false || content === null || content === undefined) return '';
  if (typeof content === 'object') return content.map(toSource).join('');
  return String(content).replace(/[&<>"']|[^\P{Cc}\n\t]/gu, (character) => ENTITIES[character] ?? ' ');
}

import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { EMBEDDING, errorOf, read, rowsOf } from './support.js';

const CLEAN = 'tenant,content,embedding\ncafé€,,"[1,2]"\nb,"","[3,4]"\n';

test.each([
  ['as psql saves it', CLEAN],
  ['gzipped under a plain name', gzipSync(CLEAN)],
  ['gzipped in two members', Buffer.concat([gzipSync(CLEAN.slice(0, 9)), gzipSync(CLEAN.slice(9))])],
  ['with a BOM and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  ['with bare CR', CLEAN.replaceAll('\n', '\r')],
  ['in UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['in big-endian UTF-16, gzipped', gzipSync(Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16())],
  ['in Windows-1252', Buffer.from(CLEAN.replace('€', '\x80'), 'latin1')],
  ['with semicolons', 'tenant;content;embedding\ncafé€;;[1,2]\nb;"";[3,4]'],
  ['with tabs', 'tenant\tcontent\tembedding\ncafé€\t\t[1,2]\nb\t""\t[3,4]\n'],
  ['under a title', `Notes, by tenant; "draft\nTenant,,\nExported: 2024-03-25\n\n${CLEAN}`],
  ['under a title, with semicolons', 'Notes, March\ntenant;content;embedding\ncafé€;;[1,2]\nb;"";[3,4]'],
  ["with Excel's sep line", 'sep=|\ntenant|content|embedding\ncafé€||[1,2]\nb|""|[3,4]\n'],
  ['with blank rows and spaces', '\ntenant, content, embedding\n\ncafé€, , "[1,2]"\n,,\nb, "", "[3,4]"\n\n'],
  [
    "in COPY's text format",
    'tenant\tcontent\tembedding\ncaf\\303\\xa9€\t\\N\t[1,2]\n \n\t\t\nb\t\t{3,4}\n\\.\n',
  ],
])('a file reads the same %s', async (_, content) => {
  expect(await rowsOf({ 'rows.csv': content })).toEqual([
    { tenant: 'café€', content: null, embedding: [1, 2] },
    { tenant: 'b', content: '', embedding: [3, 4] },
  ]);
});

test.each([
  '[0.5,-2,100]',
  '{0.5,-2,1e2}',
  '[ 0.5, -2.0, 1E+2 ]',
  '[""0.5"", ""-2"", ""100""]',
  '(.5, -2., +100)',
  '[0,5; -2; 1,0e2]',
  '[0,5 -2,0 100]',
  '[ 5.0e-01 -2.0e+00\n  1.0e+02]',
  'array([  0.5,  -2. , 100. ], dtype=float32)',
  '[np.float32(0.5), np.float32(-2.0), np.float32(100.0)]',
])('%j is a vector', async (text) => {
  expect(await rowsOf({ 'rows.csv': `embedding\n"${text}"` })).toEqual([{ embedding: [0.5, -2, 100] }]);
});

test.each([
  ['bit', '0110', [0, 1, 1, 0]],
  ['bit', '[0,1,1,0]', [0, 1, 1, 0]],
  ['sparsevec', '{3:2,1:0.5}/4', { indices: [0, 2], values: Float32Array.of(0.5, 2), length: 4 }],
  ['sparsevec', '[0.5,0,2,0]', { indices: [0, 2], values: Float32Array.of(0.5, 2), length: 4 }],
])('a column of %s takes %s, unquoted where it stands alone', async (type, text, embedding) => {
  expect(await rowsOf({ 'rows.csv': `embedding\n${text}` }, { ...EMBEDDING, type })).toEqual([{ embedding }]);
});

test('a row is numbered by the line that it starts on', async () => {
  const { rows, numbers } = await read({ 'rows.csv': 'a,embedding\r\n"x\r\n""y""",[1]\r\n\r\nz,\r\n' });
  expect(rows).toEqual([
    { a: 'x\r\n"y"', embedding: [1] },
    { a: 'z', embedding: null },
  ]);
  expect(numbers).toEqual([2, 5]);
});

test.each([
  ['a NULL', 'x\\ty\t[1]\n\\N\t[1]', 'x\ty'],
  ['a quote that CSV would not allow', '"x" \\\\ y\t[1]', '"x" \\ y'],
  ['a backslash that COPY would not write', 'C:\\Users\\new\t[1]', 'C:\\Users\\new'],
  ['a quoted vector', 'x\\ny\t"[1]"', 'x\\ny'],
  ['a field of two lines', '"x\ny"\t[1]', 'x\ny'],
  ["psql's footer", '"x" \\n\t[1]\n(1 row)', '"x" \\n'],
])('the form of a TSV file is told by %s', async (_, body, first) => {
  expect((await rowsOf({ 'rows.tsv': `a\tembedding\n${body}\n` }))[0].a).toBe(first);
});

test.each([
  ['a NULL among doubled quotes', '\\N\t[1]\n"a ""b"""\t[1]', null, '\\N'],
  ['an escape', 'x\\ny\t[1]', 'x\ny', 'x\\ny'],
  ['quotes', '"x"\t[1]', '"x"', 'x'],
  ['an empty field', '\t[1]', '', null],
])('a TSV file with only %s to go by is refused until its format is given', async (_, body, copy, csv) => {
  const files = { 'rows.tsv': `a\tembedding\n${body}\n` };
  expect(await errorOf(read(files))).toMatch(
    /^rows.tsv:2 this file fits both.*tabFormat: copy or tabFormat: csv/,
  );
  expect((await rowsOf(files, EMBEDDING, { tabFormat: 'copy' }))[0].a).toBe(copy);
  expect((await rowsOf(files, EMBEDDING, { tabFormat: 'csv', nullText: '' }))[0].a).toBe(csv);
});

test('a TSV file is read where both formats give the same values', async () => {
  const files = { 'rows.tsv': 'a\tb\tembedding\n\tx\t[1]\n\n2\ty\t\n\\.\n' };
  expect(await rowsOf(files, EMBEDDING, { types: { a: 'int4' } })).toEqual([
    { a: null, b: 'x', embedding: [1] },
    { a: '2', b: 'y', embedding: null },
  ]);
});

test("COPY's NULL in a CSV file is refused until nullText says what it is", async () => {
  const files = { 'rows.csv': 'a,embedding\n\\N,[1]' };
  expect(await errorOf(read(files))).toMatch(/^rows.csv:2 field 1 is \\N.*nullText/);
  expect(await rowsOf(files, EMBEDDING, { nullText: '\\N' })).toMatchObject([{ a: null }]);
  expect(await rowsOf(files, EMBEDDING, { nullText: '' })).toMatchObject([{ a: '\\N' }]);
});

test('a NULL far into a file still shows it to be from COPY', async () => {
  const rows = await rowsOf({
    'rows.tsv': `a\tembedding\n${`${'x'.repeat(9999)}\t[1]\n`.repeat(1000)}\\N\t[2]`,
  });
  expect(rows.at(-1)).toEqual({ a: null, embedding: [2] });
});

test.each([
  ['in the middle', 'x,[1]\nTotal,\nx,[1]'],
  ['with a vector', 'x,[1]\nx,\nTotal,[1]'],
  ['after another that has a vector', 'Total,[1]\nx,[1]\nTotal,'],
])('a tenant called Total is a row %s', async (_, body) => {
  expect(await rowsOf({ 'rows.csv': `a,embedding\n${body}` })).toHaveLength(3);
});

const HEADER = 'a,embedding\n';

test.each([
  ['', /^rows.csv:1 the file is empty/],
  [HEADER, /^rows.csv:1 there are no rows/],
  [`${HEADER}1,"[1,2\n2,x\n`, /^rows.csv:2 this is not valid CSV: a quote is never closed/],
  [`${HEADER}1,"[1,2\n2,"[1,2]"\n`, /^rows.csv:2 .* text follows a closing quote on line 3/],
  [`${HEADER}1,"[1,2]"\n2`, /^rows.csv:3 this row has 1 field, and the header has 2/],
  [
    `${HEADER}1,[1,2]`,
    /^rows.csv:2 .* a vector is split at its separators; put each vector in double quotes/,
  ],
  [`${HEADER}1,"[1,2]",checked`, /^rows.csv:2 .* checked is in an extra column; delete that column/],
  [`${HEADER}1,[1]\nTotal,\n,\n`, /^rows.csv:3 this looks like a totals row.*"Total".*; delete it/],
  [`${HEADER}1,[1]\nGrand total: 1`, /^rows.csv:3 this looks like a totals row/],
  [`${HEADER}1,[1]\nSumme,17`, /^rows.csv:3 this looks like a totals row/],
  [`${HEADER}1,"[1,2]"\n2,[1]`, /^rows.csv:3 this vector has 1 dimension, and 2 were expected/],
  [`${HEADER}1,[0.1 0.2 ... 0.9]`, /^rows.csv:2 the middle of this vector was left out.*tolist/],
  [`${HEADER}1,[1 nan]`, /^rows.csv:2 this vector holds "nan"/],
  [`${HEADER}1,"[1,1e39]"`, /^rows.csv:2 this vector holds "1e\+39"/],
  [`${HEADER}1,"{1,NULL}"`, /^rows.csv:2 this vector holds "NULL"/],
  [`${HEADER}1,"[1,,2]"`, /^rows.csv:2 this vector holds ""/],
  [`${HEADER}1,"[1,2"`, /^rows.csv:2 \[1,2 is not a vector: it is never closed/],
  [`${HEADER}1,[]`, /^rows.csv:2 this vector is empty/],
  [`${HEADER}x\0,[1]`, /^rows.csv:2 this line holds a NUL/],
  ['a|embedding\nx|y|[1]\n(1 row)', /^rows.csv:2 this row has 3 fields.*psql -A does not protect/],
  ['a|embedding\nx|[1]\n(2 rows)', /^rows.csv:3 psql counted 2 rows, and the file has 1 row/],
  [' a | embedding\n---+-----\n x | [1]\n(1 row)', /^rows.csv:2 this is psql's aligned output/],
  ['PK\x03\x04', /^rows.csv this is a zip archive/],
  ['version https://git-lfs.github.com/spec/v1\n', /^rows.csv this is a Git LFS pointer; .*git lfs pull/],
])('%j is refused', async (content, expected) => {
  expect(await errorOf(read({ 'rows.csv': content }))).toMatch(expected);
});

test.each([
  ['cut short', gzipSync(CLEAN).subarray(0, -9), /^rows.gz this gzip file is damaged or cut short/],
  ['with a wrong checksum', Buffer.concat([gzipSync(CLEAN).subarray(0, -8), Buffer.alloc(8)]), /damaged/],
  ['of one endless line', gzipSync(HEADER + 'x'.repeat(2 ** 25)), /^rows.gz:2 .* limit of 16 MB/],
  [
    'of one endless field',
    gzipSync(`${HEADER}"${`${'x'.repeat(999)}\n`.repeat(2 ** 15)}"`),
    /:2 .* never closed/,
  ],
  ['of an absurd vector', gzipSync(`${HEADER}1,[${'1 '.repeat(70_000)}]`), /:2 this vector has 70,000 dim/],
  [
    'of an absurd header',
    gzipSync('a,'.repeat(70_000)),
    /:1 the header has more than the limit of 20,000 fields/,
  ],
])('a gzip file %s is refused', async (_, content, expected) => {
  expect(await errorOf(read({ 'rows.gz': content }))).toMatch(expected);
});

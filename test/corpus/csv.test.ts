import { expect, test } from 'vitest';
import { readCsv } from '../../src/corpus/files/csv.js';
import { fileRef } from '../../src/project/text-file.js';
import { containing, failureOf, inFolder } from '../support/project.js';

const CLEAN = 'tenant,content,embedding\ncafé,,"[1,2]"\nb,"","[3,4]"\n';

const recordsOf = (content) =>
  inFolder({ 'rows.csv': content }, async (root) => {
    const records = [];
    for await (const { fields } of readCsv(fileRef(root, 'rows.csv'))) records.push(fields);
    return records;
  });

test.each([
  ['as psql saves it', CLEAN],
  ['with a BOM and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  ['with bare CR', CLEAN.replaceAll('\n', '\r')],
  ['in UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['in Windows-1252', Buffer.from(CLEAN, 'latin1')],
  ['with semicolons', 'tenant;content;embedding\ncafé;;[1,2]\nb;"";[3,4]'],
  ['with tabs', 'tenant\tcontent\tembedding\ncafé\t\t[1,2]\nb\t""\t[3,4]\n'],
  ["with Excel's sep line", 'sep=|\ntenant|content|embedding\ncafé||[1,2]\nb|""|[3,4]\n'],
  ['with blank rows and spaces', '\ntenant, content, embedding\n\ncafé, , "[1,2]"\n,,\nb, "", "[3,4]"\n\n'],
])('a CSV file reads the same %s', async (_, content) => {
  expect(await recordsOf(content)).toEqual([
    ['tenant', 'content', 'embedding'],
    ['café', null, '[1,2]'],
    ['b', '', '[3,4]'],
  ]);
});

test('a quote that is never closed is an error with the file', async () => {
  expect(await failureOf(recordsOf('a,b\n1,"[1,2\n'))).toMatchObject({
    file: 'rows.csv',
    line: 2,
    message: containing('not valid CSV'),
  });
});

// @module-tag integration
import { describe, expect, test } from 'vitest';
import { audit } from '../../src/index.js';
import { pgBin } from '../support/engines.js';
import { sendSearches, STARVED, useAuditServer, verdicts } from './support.js';

describe.skipIf(!pgBin)('an audit', () => {
  const { database } = useAuditServer();

  test('names the starving tenants from a URL alone', async () => {
    const live = await database();
    await sendSearches(live);
    const report = await audit({ url: live.url(), names: true });
    expect(verdicts(report)).toEqual(STARVED);
  });
});

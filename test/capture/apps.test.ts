// @module-tag integration
// Applications on the real libraries go from capture to a verdict with no edit.
import { describe, expect, test } from 'vitest';
import { apps } from '../apps/apps.js';
import { advisor, flagsFor } from '../support/cli.js';
import { anyEngine } from '../support/schema.js';
import { appEnvironment, inApp, lacksLibraries, readCaptured, readWritten } from './support.js';

const QUICK = ['--profile', 'smoke', '--format', 'json'];

for (const app of apps) {
  describe.skipIf(lacksLibraries(app))(app.name, () => {
    // Between them, the two forms run each library's driver against both engines.
    test.each([
      ['healthy', {}, 0],
      ['broken', anyEngine, 1],
    ])('its %s form gets the right verdict', (form, engine, status) =>
      inApp(app.name, async (cwd) => {
        const words = ['capture', ...flagsFor(engine), '--format', 'json', '--', ...app.command];
        const captured = await advisor(words, { cwd, env: appEnvironment(form) });
        expect([captured.status, JSON.parse(captured.stdout).findings], captured.stdout).toEqual([0, []]);
        const { queries } = JSON.parse(captured.stdout);
        expect(queries.map(({ scopes }) => scopes.join().replaceAll(' ', ''))).toEqual([app.scope]);
        const [{ text, params }] = readCaptured(cwd).queries;
        const limit = /LIMIT (\$?)(\d+)/i.exec(text);
        expect(limit[1] ? params[limit[2]].value : Number(limit[2])).toBe(app.limit);
        expect(readWritten(cwd)).not.toMatch(/\d\.\d+, ?-?\d\.\d+/);

        const evaluated = await advisor(['evaluate', ...flagsFor(anyEngine), ...QUICK], { cwd });
        const { candidates, findings } = JSON.parse(evaluated.stdout);
        expect(evaluated.status, candidates?.[0].reason ?? evaluated.stdout).toBe(status);
        const errors = findings.filter(({ severity }) => severity === 'error').map(({ rule }) => rule);
        expect(errors.some((rule) => rule.endsWith('starvation'))).toBe(form === 'broken');
      }),
    );
  });
}

import { expect, test } from 'vitest';
import { Config } from '../../../../node/execution/settings/config.ts';
import { MAXCLIENTS, TIMEOUT } from '../../../../node/server/net/settings.ts';

test('watch reports the current value, then each change', () => {
  const config = new Config();
  const observed: number[] = [];
  config.get(TIMEOUT).watch((seconds) => observed.push(seconds));
  config.get(TIMEOUT).set(5);
  config.get(TIMEOUT).set(5);
  config.get(MAXCLIENTS).set(7);
  expect(observed).toEqual([0, 5]);
});

test('a listener sees all values of a change, and a listener that throws rolls all of them back', () => {
  const config = new Config();
  const observed: number[][] = [];
  config.get(TIMEOUT).watch((seconds) => observed.push([seconds, config.get(MAXCLIENTS).value]));
  config.get(MAXCLIENTS).watch((count) => {
    if (count === 7) throw new Error('not seven');
  });

  expect(() =>
    config.update(
      new Map([
        [TIMEOUT, 5],
        [MAXCLIENTS, 7],
      ]),
    ),
  ).toThrow('not seven');

  expect([config.get(TIMEOUT).value, config.get(MAXCLIENTS).value]).toEqual([0, 10000]);
  expect(observed).toEqual([
    [0, 10000],
    [5, 7],
    [0, 10000],
  ]);
});

test('two nodes have independent values, and each has one handle for a setting', () => {
  const [first, second] = [new Config(), new Config()];
  const timeout = first.get(TIMEOUT);
  first.get(TIMEOUT).set(5);
  expect([timeout.value, second.get(TIMEOUT).value]).toEqual([5, 0]);
});

test('onChange is not called with the current value', () => {
  const timeout = new Config().get(TIMEOUT);
  const observed: number[] = [];
  timeout.onChange((seconds) => observed.push(seconds));
  timeout.set(5);
  expect(observed).toEqual([5]);
});

test('an asynchronous listener that rejects rolls back all settings, and the listeners that ran are called again', async () => {
  const config = new Config();
  const observed: number[] = [];
  config.get(TIMEOUT).onChangeAsync(async () => void observed.push(config.get(TIMEOUT).value));
  config.get(MAXCLIENTS).onChangeAsync(() => Promise.reject(new Error('rejected')));

  const changes = new Map([
    [MAXCLIENTS, 7],
    [TIMEOUT, 5],
  ]);
  await expect(config.updateAsync(changes)).rejects.toMatchObject({ settingName: 'maxclients' });

  expect([config.get(TIMEOUT).value, config.get(MAXCLIENTS).value]).toEqual([0, 10000]);
  expect(observed).toEqual([5, 0]);
});

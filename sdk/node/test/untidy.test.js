import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { Host, runTogether } from './host.js';

const crashed = -32050;
const strays = ['rejection', 'nonError', 'timer', 'microtask', 'errorEvent', 'socket'];
const options = { concurrency: 4, timeout: 120_000 };

const pidOf = async (host) => (await host.call('inspect')).pid;

for (const slots of [1, 4]) {
  describe(`with a concurrency of ${slots}, a handler that`, options, () => {
    test('loads its own file in a child or a thread starts no second worker', async () => {
      await using host = new Host(slots, { flags: ['forksFirst'] });
      for (const method of ['forksFirst', 'forks', 'forksByCluster', 'startsThread']) assert.equal(await host.call(method), 'only a child', method);
      await assert.rejects(host.call('runsAgain'), /already been called/);
      assert.equal(readFileSync(join(host.directory, 'starts'), 'utf8'), `${await pidOf(host)}\n`);
    });

    test('opens many files goes on, until there are none left', async () => {
      await using host = new Host(slots, { shell: 'ulimit -n 2000' });
      const pid = await pidOf(host);
      await host.call('opensFiles', 1500);
      assert.equal(await pidOf(host), pid);
      await assert.rejects(host.call('opensFiles', 1500), /EMFILE/);
      await host.call('opensFiles', 1500);
    });

    test('exits crashes its job, also while the thread pool is stuck', async () => {
      await using host = new Host(slots);
      const fifo = join(host.directory, 'fifo');
      execFileSync('mkfifo', [fifo]);
      assert.equal((await host.send('exits')).error.data.exit_code, 3);
      const { error } = await host.send('exitsWhileReading', fifo);
      assert.deepEqual([error.code, error.data.exit_code], [crashed, 3]);
      assert.match(error.data.stderr, /last words/);
    });

    test('waits for a promise that can never settle crashes its job', async () => {
      await using host = new Host(slots);
      const { error } = await host.send('neverSettles');
      assert.equal(error.code, crashed);
      assert.match(error.message, /never settle/);
    });

    test('changes the process leaves the next job as it was', async () => {
      await using host = new Host(slots);
      const before = await host.call('inspect');
      const methods = [
        'changesDirectory', 'changesDirectoryAndWaits', 'removesItsDirectory', 'setsUmask', 'entersStore',
        'patchesStdout', 'corksStdout', 'destroysStdout', 'patchesJson', 'addsToJson', 'fakesTimers',
      ];
      for (const method of methods) {
        await host.call(method);
        assert.deepEqual(await host.call('inspect'), before, method);
      }
      await host.close();
      assert.equal(host.log.match(/printed by the next job/g).length, methods.length + 1);
    });

    test('sets an exit code does not set the status', () => {
      assert.equal(runTogether(slots, ['setsExitCode']).status, 0);
    });

    test('enters a store does not pass it to the job behind it', () => {
      const { replies } = runTogether(slots, ['entersStore', 'inspect', 'entersStoreAndWaits', 'inspect']);
      assert.deepEqual(replies.filter(({ result }) => result).map(({ result }) => result.user), [null, null]);
    });

    for (const method of ['removesListeners', 'addsListeners']) {
      test(`${method} leaves the next jobs their signal and their errors`, async () => {
        await using host = new Host(slots);
        await host.call(method);
        assert.equal(await host.call('terminatesAndWaits'), 'aborted');
        await host.call(method);
        assert.equal((await host.send('raises', 'timer')).error.message, 'stray');
      });
    }

    for (const method of ['endsStdout', 'pipesToStdout', 'endsStderr', 'closesDescriptor', 'removesAllListeners']) {
      test(`${method} keeps its outcome, and has its worker replaced`, async () => {
        await using host = new Host(slots);
        const pid = await pidOf(host);
        await host.call(method);
        assert.notEqual(await pidOf(host), pid);
        await host.close();
        assert.match(host.log, /the worker retires/);
      });
    }

    for (const kind of strays) {
      test(`leaves an error behind (${kind}) fails no later job, but one that raises it fails`, async () => {
        await using host = new Host(slots);
        const pid = await pidOf(host);
        await host.call('leaves', kind);
        assert.equal(await host.call('meetsLeftovers'), pid);
        assert.notEqual(await pidOf(host), pid);

        const other = slots > 1 && host.call('wait');
        const { error } = await host.send('raises', kind);
        assert.equal(error.code, crashed);
        assert.match(error.message, /stray/);
        host.release();
        await other;
        await host.close();
        assert.match(host.log, /work that a job of leaves left behind.*stray/);
      });
    }

    test('leaves a change of directory behind has it undone before the next job', async () => {
      await using host = new Host(slots);
      await host.call('leavesChangeOfDirectory');
      while (!existsSync(join(host.directory, 'changed'))) await setTimeout(5);
      assert.equal((await host.call('inspect')).directory, host.directory);
    });

    test('leaves work that changes the directory and the umask during the next job has that undone', async () => {
      await using host = new Host(slots);
      const before = await host.call('inspect');
      await host.call('leavesSettings');
      assert.deepEqual(await host.call('inspectsAfterLeftovers'), before);
    });

    for (const kind of ['child', 'socket']) {
      test(`throws in a listener of an earlier job's ${kind} gets the cause, unless it can finish`, async () => {
        await using host = new Host(slots);
        assert.equal(await host.call('ask', kind, '1'), 1);
        const { error } = await host.send('ask', kind, 'oops');
        assert.equal(error.code, crashed);
        assert.match(error.message, /oops/);
        await host.call('ask', kind, '1');
        assert.equal(await host.call('asksAndSleeps', kind), 'finished');
      });
    }

    test('leaves an exit behind fails no later job', async () => {
      await using host = new Host(slots);
      const pid = await pidOf(host);
      await host.call('leavesExit');
      assert.equal(await host.call('meetsLeftovers'), pid);
      assert.notEqual(await pidOf(host), pid);
    });

    test('throws in a listener of its signal fails its job', async () => {
      await using host = new Host(slots);
      assert.equal((await host.send('throwsInAbortListener')).error.message, 'stray');
    });

    test('uses an earlier job object can log and retire, but start no job', async () => {
      await using host = new Host(slots);
      const pid = await pidOf(host);
      await host.call('keepsJob');
      assert.match(await host.call('usesOldJob'), /needs a running job/);
      await host.call('retiresOldJob');
      assert.notEqual(await pidOf(host), pid);
      await host.close();
      assert.match(host.log, /late record/);
    });
  });
}

describe('beside a running job, a handler that', options, () => {
  for (const [method, message] of [['exits', /exit\(3\)/], ['exitsInAsync', /exit\(3\)/], ['exitsInTimer', /exit\(3\)/], ['neverSettles', /never settle/]]) {
    test(`${method} crashes only its own job`, async () => {
      await using host = new Host(4);
      const pid = await pidOf(host);
      const other = host.call('wait');
      const { error } = await host.send(method);
      assert.equal(error.code, crashed);
      assert.match(error.message, message);
      host.release();
      assert.equal(await other, pid);
    });
  }

  test('catches its exit is answered once', () => {
    assert.deepEqual(runTogether(4, ['awaitsNextJob', 'catchesItsExit']).replies.map(({ id }) => id).sort(), [0, 1]);
  });

  for (const method of ['changesDirectory', 'setsUmask', 'patchesStdout']) {
    test(`${method} has its worker replaced`, async () => {
      await using host = new Host(4);
      const before = await host.call('inspect');
      const other = host.call('wait');
      await host.call(method);
      host.release();
      await other;
      const after = await host.call('inspect');
      assert.notEqual(after.pid, before.pid);
      assert.deepEqual(after, { ...before, pid: after.pid });
    });
  }
});

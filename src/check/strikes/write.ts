import { DroppedCall } from '../../kube/handler.js';
import { statusResponse } from '../../kube/status.js';
import { isIgnored } from '../state/ignored.js';
import { addressKey, collectionKey } from '../state/life.js';
import type { Passing } from '../tap.js';
import type { Trial } from '../trial.js';
import { type Effect, foresee, pathOf, perform } from './effect.js';
import type { Stage, Strike } from './strike.js';

/**
 * A conflict that is only claimed would be unfair, since operators may count on the event of the write that won.
 * So the object really gets a new version, in which only a field manager is new.
 */
async function overtake(call: Passing): Promise<void> {
  const { group, version } = call.request.info;
  const manager = {
    manager: 'kdevproxy-check',
    operation: 'Update',
    apiVersion: group ? `${group}/${version}` : version,
    fieldsType: 'FieldsV1',
    fieldsV1: { 'f:metadata': { 'f:annotations': { 'f:kdevproxy-check': {} } } },
  };
  await call.cluster.client.send('PATCH', pathOf(call), {
    contentType: 'application/json-patch+json',
    body: [{ op: 'add', path: '/metadata/managedFields/-', value: manager }],
  });
}

/** Strikes one write: with a crash, a refusal, a lost answer or a conflict. */
export function strikeWrite({ mishap, step, target, occurrence }: Trial, stage: Stage): Strike {
  const { world, names, ignored } = stage;
  let seen = 0;

  const mayBeIt = (call: Passing) =>
    call.isWrite &&
    world.step === step &&
    seen < occurrence &&
    call.target.verb === target.verb &&
    call.target.subresource === target.subresource &&
    collectionKey(call.target) === collectionKey(target);

  function isIt(effect: Effect | undefined): boolean {
    if (!effect || names.keyOf(effect.target) !== addressKey(target)) return false;
    const kind = world.kindOf(target);
    return effect.paths.some((path) => !isIgnored(ignored, kind, path)) && ++seen === occurrence;
  }

  return {
    async intercept(call) {
      const { request, next } = call;
      if (!mayBeIt(call)) return next(request);
      if (mishap === 'refusal' || mishap === 'conflict') {
        if (!isIt(await foresee(call))) return next(request);
        if (mishap === 'conflict') await overtake(call);
        stage.onStruck();
        if (mishap === 'conflict') return next(request);
        return statusResponse(500, 'injected by check: Internal error occurred: etcdserver: leader changed');
      }
      const { response, effect } = await perform(call);
      if (!isIt(effect)) return response;
      stage.onStruck();
      if (mishap === 'lost answer')
        return statusResponse(
          504,
          'injected by check: Timeout: request did not complete within the allotted timeout',
        );
      await stage.crash();
      throw new DroppedCall();
    },
  };
}

import { webhookPortIn } from '../../kube/webhooks.js';
import type { Run } from '../feature.js';
import { conversionOf, mergeCrds } from './conversion.js';
import type { SetupOptions } from './options.js';
import { callsService } from './other-objects.js';
import { type Contents, type Intercepted, type Plan, sandboxPlan } from './plan.js';
import { provideServingCerts, type ServingCerts } from './serving-certs.js';
import type { Tolerance } from './tolerance.js';

/** Decides, from what the files hold and how the run was started, what a cluster is to have. */
export class Planner {
  readonly #given: SetupOptions;
  readonly #run: Run;
  readonly #tolerance: Tolerance;
  readonly #intercepted: Intercepted;
  #certs: Promise<ServingCerts> | undefined;
  #statedPort: number | undefined;
  certsFolder: string | undefined;

  constructor(given: SetupOptions, run: Run, tolerance: Tolerance, intercepted: Intercepted) {
    this.#intercepted = intercepted;
    this.#given = given;
    this.#run = run;
    this.#tolerance = tolerance;
  }

  /** `args` are the operator's. Of several programs, only one may state a port for webhooks. */
  async plan(contents: Contents, args: readonly string[]): Promise<Plan> {
    this.#statedPort = webhookPortIn(args) ?? this.#statedPort;
    const { isSandbox, child, userEnvironment } = this.#run;
    const { warn } = this.#tolerance;
    const hasWebhooks = !!this.#given.webhooks;
    const areAskedFor = hasWebhooks && !this.#tolerance.covers('webhooks');
    const port = this.#given.webhookPort || this.#statedPort;
    if (!isSandbox) {
      const plain = { crds: contents.crds, webhooks: [], objects: [], certs: undefined };
      const intercepted = this.#intercepted;
      // The cluster trusts only the certificate that the Deployment mounts.
      if (!hasWebhooks || intercepted === 'deployment') return plain;
      const certs = await this.#servingCerts(intercepted?.host);
      if (intercepted) {
        if (contents.webhooks.length === 0)
          warn(`nothing is intercepted, because ${this.#given.webhooks} has no admission webhook`);
        const relayed = {
          configurations: contents.webhooks,
          port,
          ca: certs.ca!,
          certsFolder: certs.folder!,
        };
        return { ...plain, certs, relayed };
      }
      if (areAskedFor) {
        warn(
          'webhooks are not registered, because this cluster cannot call your machine by itself. Add --intercept or --sandbox to get admission calls.',
        );
      }
      return { ...plain, certs };
    }

    const crds = mergeCrds(contents.crds, contents.installedCrds);
    const hasOperator = child === 'operator' || !!this.#given.writeEnv;
    const converts = hasOperator && crds.some(({ object }) => conversionOf(object.spec));
    const expectsCerts =
      hasWebhooks || converts || contents.objects.some(({ object }) => callsService(object));
    // The switch in kubebuilder's main.go. Webhooks that nothing serves would refuse every write.
    const isOff = (await userEnvironment())['ENABLE_WEBHOOKS'] === 'false' && !areAskedFor;
    if (isOff && hasWebhooks) warn('no webhook is registered, because ENABLE_WEBHOOKS is false');
    if (areAskedFor && contents.webhooks.length === 0 && !converts)
      warn(`found no webhook configuration in ${this.#given.webhooks}`);
    const certs = expectsCerts ? await this.#servingCerts() : undefined;
    const serves = isOff ? 'nothing' : hasWebhooks ? 'all' : converts ? 'conversion' : 'unknown';
    return sandboxPlan({ ...contents, crds }, { serves, certs, port, warn });
  }

  async #servingCerts(relayHost?: string): Promise<ServingCerts> {
    const certs = await (this.#certs ??= provideServingCerts(this.#run, relayHost));
    this.certsFolder = certs.folder;
    return certs;
  }
}

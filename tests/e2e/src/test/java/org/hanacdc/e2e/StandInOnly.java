package org.hanacdc.e2e;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.condition.DisabledIfEnvironmentVariable;

/** Needs the stand-in's controls, or a user of its own, so it is skipped on a real HANA. */
@Retention(RetentionPolicy.RUNTIME)
@DisabledIfEnvironmentVariable(named = "HANA_URL", matches = ".*")
@interface StandInOnly {}

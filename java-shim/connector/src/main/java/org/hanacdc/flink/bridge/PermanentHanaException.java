package org.hanacdc.flink.bridge;

import org.apache.flink.runtime.throwable.ThrowableAnnotation;
import org.apache.flink.runtime.throwable.ThrowableType;

/**
 * A failure that only a person can mend. Flink fails the job whatever its restart strategy, because
 * trying again can do harm: a few failed logins lock the HANA user.
 */
@ThrowableAnnotation(ThrowableType.NonRecoverableError)
public final class PermanentHanaException extends HanaException {
    private static final long serialVersionUID = 1L;

    public PermanentHanaException(String message) {
        super(message);
    }
}

package org.hanacdc.flink.functions;

import java.util.Collections;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.factories.FactoryUtil;
import org.apache.flink.table.factories.ModuleFactory;
import org.apache.flink.table.functions.FunctionDefinition;
import org.apache.flink.table.module.Module;

/** {@code LOAD MODULE sap} makes the SAP functions available under their SQL names. */
public final class SapModuleFactory implements ModuleFactory {
    @Override
    public String factoryIdentifier() {
        return "sap";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Collections.emptySet();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Collections.emptySet();
    }

    @Override
    public Module createModule(Context context) {
        FactoryUtil.createModuleFactoryHelper(this, context).validate();
        Map<String, FunctionDefinition> functions = new TreeMap<>();
        for (boolean lenient : new boolean[] {false, true}) {
            String prefix = lenient ? "TRY_" : "";
            functions.put(prefix + "SAP_DATE", new SapDates.ToDate(lenient));
            functions.put(prefix + "SAP_TIME", new SapDates.ToTime(lenient));
            functions.put(prefix + "SAP_TIMESTAMP", new SapDates.ToTimestamp(lenient));
            functions.put(prefix + "SAP_UTC_TIMESTAMP", new SapDates.ToInstant(lenient));
        }
        functions.put("SAP_AMOUNT", new SapNumbers.Amount());
        functions.put("SAP_ALPHA_IN", new SapNumbers.AlphaIn());
        functions.put("SAP_ALPHA_OUT", new SapNumbers.AlphaOut());
        return new Module() {
            @Override
            public Set<String> listFunctions() {
                return Collections.unmodifiableSet(functions.keySet());
            }

            @Override
            public Optional<FunctionDefinition> getFunctionDefinition(String name) {
                return Optional.ofNullable(functions.get(name.toUpperCase(Locale.ROOT)));
            }
        };
    }
}
